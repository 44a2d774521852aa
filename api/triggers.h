#pragma once

#include "api/bench.h"

namespace torch_reduce {

/// Explains the findings' failing program. `original` is as in ExplainRequest.
void find_triggers(const Program* original, const Options& options, Machine& machine, Crew& crew,
                   GraphChecker& checker, Monitor& monitor, Findings& findings);

}  // namespace torch_reduce
