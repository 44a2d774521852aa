#pragma once

#include "api/releases/release_index.h"
#include "minifier/releases/bisection.h"
#include "oracles/source_oracle.h"

namespace torch_reduce {

struct FinishedReproducer {
  std::vector<std::string> files;  ///< repro.py, and then those that lie beside it.
  Symptom symptom;
  /// With a folder for one that was made of the user's source, which may read files there.
  Surroundings surroundings;
  Seconds limit;
};

/// Runs the reproducer as its reader would, so that a release needs nothing of this tool's.
class ReleaseJudge {
 public:
  /// Learns from the interpreter under test how the fault ends a run. Throws Error if it does not.
  ReleaseJudge(const Site& site, FinishedReproducer reproducer, Isolation isolation,
               std::string python, std::stop_token stop);

  [[nodiscard]] ReleaseTrial judge(const std::string& version,
                                   const ReleaseEnvironment& environment);

 private:
  struct Interpreter {
    std::string python;
    Environment variables;
  };

  [[nodiscard]] IsolatedRun run(const Interpreter& interpreter, bool compiles = true) const;
  bool passes_uncompiled_at_home();

  const Site& site_;
  FinishedReproducer reproducer_;
  Isolation isolation_;
  Interpreter home_;
  std::stop_token stop_;
  IsolatedRun known_;
  std::optional<bool> passes_uncompiled_;
};

}  // namespace torch_reduce
