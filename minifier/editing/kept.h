#pragma once

// Changes to calls whose bodies are kept.

#include <string>

#include "graph/program.h"

namespace torch_reduce {

/// Puts the call's plain equivalent in its place, if it has one.
void inline_call(Program& program, size_t index);
/// Does so for all, and for the kept calls inside those.
void inline_kept_calls(Program& program);

void drop_body(Call& call, const std::string& parameter);
void forget_plain_equivalent(Call& call);

/// The call then gets only the tensors that the new graph reads. False if that is no whole program.
bool replace_body(Call& call, const std::string& parameter, Program graph);

}  // namespace torch_reduce
