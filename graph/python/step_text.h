#pragma once

#include <string>

#include "graph/python/names.h"

namespace torch_reduce {

/// `def steps(function, ...)`, which makes the earlier calls and then the last, and returns what is
/// to be compared. Empty for a graph without steps.
std::string steps_function(const Graph& graph, const Names& names);

/// What opens the function under test if inputs are to come from another of its graphs.
std::string first_graph(const Graph& graph, const Names& names);

/// Tells Dynamo which sizes of that input, now in that variable, were symbolic.
std::string marking_statements(const Graph& graph, ValueId input, const std::string& variable);

}  // namespace torch_reduce
