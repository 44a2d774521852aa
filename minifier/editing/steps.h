#pragma once

#include "graph/graph.h"

namespace torch_reduce {

/// Brings a graph's steps in line with an edit. It has fresh types; `before` are the old ones.
void follow_edit(Graph& graph, const Types& before);

/// The new input is carried from call to call as the old one was.
void rename_input(Steps& steps, ValueId from, ValueId to);

}  // namespace torch_reduce
