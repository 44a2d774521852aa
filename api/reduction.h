#pragma once

#include "api/machine.h"
#include "torch_reduce/torch_reduce.h"

namespace torch_reduce {

/// `reduce`, on a machine that other runs may share.
Result reduce_on(Machine& machine, const Options& options);
/// `check`, or `explain`.
Result examine_on(Machine& machine, const Options& options, bool explains);

}  // namespace torch_reduce
