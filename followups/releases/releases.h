#pragma once

// --versions: the releases of PyTorch in which the fault came or went.

#include "oracles/fresh_run.h"
#include "session/context.h"

namespace torch_reduce {

/// Throws Error if the index has nothing in the range, so that no one learns that an hour later.
void require_releases(const RunContext& context);

/// Bisects with the reproducer in `folder`. An interruption leaves what is known by then, and what
/// else keeps it from that becomes a note.
Releases find_releases(const RunContext& context, const Reduction& reduction,
                       const fs::path& folder, const Surroundings& surroundings);

}  // namespace torch_reduce
