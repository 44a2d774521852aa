#pragma once

#include "driver/input/initial_check.h"

namespace torch_reduce {

/// If the first difference is only rounding, tells `start.check` where that comes from and what
/// brings it within the user's tolerance. What goes wrong becomes a note. Throws Stopped.
void explain_rounding(const RunContext& context, Start& start);

}  // namespace torch_reduce
