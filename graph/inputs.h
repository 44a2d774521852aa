#pragma once

#include <vector>

#include "graph/evaluator.h"
#include "graph/store.h"

namespace torch_reduce {

/// Defines the recorded values as inputs, with their strides, offsets and shared storage.
void add_inputs(Graph& graph, const std::vector<Recorded>& recorded, const Store& store);

/// The captured graph with its inputs defined, and without what nothing uses.
/// Throws Error if it does not run.
Graph assemble(Capture capture, const Store& store, Evaluator& evaluator);

}  // namespace torch_reduce
