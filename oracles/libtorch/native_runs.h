#pragma once

#include <functional>

#include "graph/store.h"
#include "oracles/libtorch/observation.h"
#include "oracles/oracle.h"

namespace torch_reduce {

/// Told the number of each run of the subject before it starts.
using OnSubjectRun = std::function<void(int)>;

/// Runs both sides for the backends that need no Python: `torchscript` and `none`.
/// Throws Error if the fuser fused nothing.
Observation observe_natively(const Program& program, const Target& target, const Store& store,
                             const OnSubjectRun& announce);

}  // namespace torch_reduce
