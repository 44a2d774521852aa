#pragma once

#include "api/bench.h"
#include "api/run_record.h"

namespace torch_reduce {

/// With more than one job, starts the slow parts of `gather_evidence` for a likely result.
void begin_evidence(const Failing& likely, const Target& target, const ReproducerStyle& style,
                    Bench& bench);

/// Adds to a finished reduction what a maintainer asks for: a run in a fresh process, the
/// generated code, the environment, the backward call, and the sanitizer's findings.
void gather_evidence(RunRecord& record, const std::string& sanitizer, Bench& bench,
                     Monitor& monitor, Findings& findings);

}  // namespace torch_reduce
