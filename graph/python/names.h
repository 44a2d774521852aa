#pragma once

#include <map>
#include <string>

#include "graph/graph.h"
#include "graph/python/literal.h"

namespace torch_reduce {

using Names = std::map<ValueId, std::string>;

/// A distinct Python variable for each value. Inputs keep the model's names where those are safe
/// and say something; results are named after their op.
Names name_values(const Graph& graph);

/// It refers to `names`.
Naming naming_by(const Names& names);

/// Names for the values of a body, whose tensors from outside keep the names that they have there.
Names name_values(const Body& body, const std::vector<std::string>& outside,
                  const std::vector<Definition>& definitions);

}  // namespace torch_reduce
