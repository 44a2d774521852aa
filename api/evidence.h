#pragma once

#include "api/run_record.h"

namespace torch_reduce {

/// Adds to a finished reduction what a maintainer asks for: a run in a fresh process, the
/// generated code, the environment, the backward call, and the sanitizer's findings.
void gather_evidence(RunRecord& record, const std::string& sanitizer, Crew& crew,
                     GraphChecker& checker, Monitor& monitor, Findings& findings);

}  // namespace torch_reduce
