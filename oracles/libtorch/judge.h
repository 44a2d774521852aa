#pragma once

#include "graph/store.h"
#include "oracles/libtorch/observation.h"
#include "oracles/oracle.h"

namespace torch_reduce {

/// The verdict on runs that all finished. docs/oracles.md gives the rule.
Outcome judge(const Program& program, const Target& target, const Observation& observation,
              const Store& store);

}  // namespace torch_reduce
