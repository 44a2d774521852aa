#pragma once

#include <string_view>

#include "graph/graph.h"

namespace torch_reduce {

/// Reads `f32[1,3,224,224]`, or `i64[1,16]<50257` for integers below a bound, as a random base.
/// Throws Error.
Base parse_input_spec(std::string_view spec);
/// A graph that only returns such arguments.
Graph inputs_from_specs(const std::vector<std::string>& specs, int64_t seed);

}  // namespace torch_reduce
