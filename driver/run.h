#pragma once

#include "session/server_pool.h"
#include "torch_reduce/torch_reduce.h"

namespace torch_reduce {

/// `reduce`, with servers that other runs may share.
Result run_reduction(ServerPool& servers, const Options& options);
/// `check`, or `explain`.
Result run_check(ServerPool& servers, const Options& options, bool explains);

}  // namespace torch_reduce
