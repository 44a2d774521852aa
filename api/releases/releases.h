#pragma once

// --versions: the releases of PyTorch in which the fault came or went.

#include "api/monitor.h"
#include "oracles/source_oracle.h"
#include "workers/site.h"

namespace torch_reduce {

/// Throws Error if the index has nothing in the range, so that no one learns that an hour later.
void require_releases(const Options& options, const Site& site, const Monitor& monitor);

/// Bisects with the reproducer in `folder`. What keeps it from that becomes a note.
/// The surroundings have a folder if the reproducer was made of the command's source.
void find_releases(const fs::path& folder, const Surroundings& surroundings, const Options& options,
                   const Site& site, Monitor& monitor, Findings& findings);

}  // namespace torch_reduce
