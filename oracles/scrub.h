#pragma once

#include <string>
#include <string_view>

#include "graph/graph.h"

namespace torch_reduce {

/// The message's words, with `#` for what a reduction changes: numbers, dtypes, what stands in
/// brackets or quotes, and the names of the graph's values and ops.
std::string scrub(std::string_view message, const Graph& graph);

}  // namespace torch_reduce
