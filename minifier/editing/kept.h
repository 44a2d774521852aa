#pragma once

// Changes to calls whose bodies are kept.

#include <string>

#include "graph/graph.h"

namespace torch_reduce {

/// Puts the call's plain equivalent in its place, if it has one.
void inline_call(Graph& graph, size_t index);
/// Does so for all, and for the kept calls inside those.
void inline_kept_calls(Graph& graph);

void drop_body(Call& call, const std::string& parameter);
void forget_plain_equivalent(Call& call);

/// The call then gets only the tensors that the new graph reads. False if that is no whole graph.
bool replace_body(Call& call, const std::string& parameter, Graph graph);

}  // namespace torch_reduce
