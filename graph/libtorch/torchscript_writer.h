#pragma once

#include <memory>

#include "graph/program.h"
#include "graph/store.h"

namespace torch::jit {
struct Graph;
}

namespace torch_reduce {

/// The program's function. It returns one tensor, a tuple, or None.
std::shared_ptr<torch::jit::Graph> to_jit_graph(const Program& program);

/// Writes a module for `torch.jit.load`.
void save_model(const Program& program, const fs::path& file);
/// Writes the function's arguments, as a tuple for `torch.load`, with their layouts.
void save_inputs(const Program& program, const Store& store, const fs::path& file);
/// Writes those bases, on the CPU, as a tuple for `torch.load`.
void save_bases(const std::vector<Base>& bases, const Store& store, const fs::path& file);

}  // namespace torch_reduce
