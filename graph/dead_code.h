#pragma once

#include "graph/graph.h"

namespace torch_reduce {

/// Removes the calls and bases that reach neither an output nor an input's memory.
/// Aliasing is read from the graph's types.
void remove_dead_code(Graph& graph);

/// The operands that a call changes: those that its schema marks, and the running statistics of
/// a norm in training mode, which no schema does.
std::vector<ValueId> changed_by(const Call& call);

}  // namespace torch_reduce
