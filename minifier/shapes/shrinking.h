#pragma once

// What the passes that shrink sizes share.

#include <set>

#include "minifier/shapes/sketch.h"

namespace torch_reduce {

/// Those worth trying, since failure is not monotonic in size.
std::set<int64_t> smaller_sizes(int64_t size, int64_t least);

/// A rare race gets rarer as it shrinks, and each size that passes costs thousands of runs.
bool is_only_halved(const Symptom& symptom);

/// The sketch as a graph, with the part of each base that the wrong element comes from.
Graph around_wrong_element(const PassContext& context, const Sketch& sketch);

}  // namespace torch_reduce
