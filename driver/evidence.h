#pragma once

// What a maintainer asks for beside a reduced graph.

#include "driver/graph_session.h"
#include "report/run_folder.h"

namespace torch_reduce {

struct Measured {
  Symptom symptom;
  std::string kernel;
  std::optional<bool> dynamo_says_same;
};

/// More checks of a result, for its code and its failure rate. `rarest` is among its forerunners.
Measured measure(const Failing& best, const Symptom& rarest, const Target& target,
                 GraphChecker& checker);

/// Looks for a wrong gradient among the calls that autograd makes, as a graph of their own.
/// Returns the text of the repro_backward.py that it publishes, if any. Throws Error.
std::string reduce_backward(const Failing& forward, Target target, ReproducerStyle style,
                            GraphSession& session, const RunFolder& folder);

/// What compute-sanitizer prints for the reproducer. Throws Error if it cannot run.
std::string sanitize(const fs::path& reproducer, const std::string& tool, WorkerSet& workers);

/// Whether the interpreters after the first show the fault too.
Condition compare_versions(const RunContext& context, const Failing& failing, const Target& target,
                           WorkerSet& workers);

}  // namespace torch_reduce
