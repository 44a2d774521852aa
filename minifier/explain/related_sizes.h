#pragma once

#include <map>

#include "minifier/explain/experiment.h"
#include "minifier/shapes/axes.h"

namespace torch_reduce {

/// Where the fault needs sizes related, puts one condition in place of those of each alone, which
/// hold only while the others stay. `pinned` are the dims that lose the fault by growing.
void state_relations(const Axes& axes, std::vector<size_t> pinned, const Sizes& users,
                     Experiment& experiment, std::map<size_t, Condition>& by_axis);

}  // namespace torch_reduce
