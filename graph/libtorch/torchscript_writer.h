#pragma once

#include "graph/program.h"
#include "graph/store.h"

namespace torch_reduce {

/// Writes a module for `torch.jit.load`.
void save_model(const Program& program, const fs::path& file);
/// Writes the function's arguments, as a tuple for `torch.load`, with their layouts.
void save_inputs(const Program& program, const Store& store, const fs::path& file);
/// Writes those bases, on the CPU, as a tuple for `torch.load`.
void save_bases(const std::vector<Base>& bases, const Store& store, const fs::path& file);

}  // namespace torch_reduce
