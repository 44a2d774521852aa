#pragma once

#include "report/findings.h"
#include "torch_reduce/torch_reduce.h"

namespace torch_reduce {

/// The main fields of result.json, for the caller. `folder` is empty if nothing was written.
Result result_from(const Findings& findings, const fs::path& folder);

}  // namespace torch_reduce
