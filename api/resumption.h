#pragma once

#include "api/bench.h"
#include "api/run_record.h"

namespace torch_reduce {

/// The first step of a resumed run: checks the saved program again, and puts the verdict into the
/// findings. Throws Error if it cannot be checked, or now fails in another way.
Lineage confirm_saved_fault(const Json& saved, const RunFolder& folder, const Options& options,
                            Machine& machine, Bench& bench, Monitor& monitor, Findings& findings);

}  // namespace torch_reduce
