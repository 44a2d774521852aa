#pragma once

#include "api/releases/release_index.h"
#include "minifier/releases/bisection.h"
#include "oracles/outcome.h"

namespace torch_reduce {

struct FinishedReproducer {
  std::vector<std::string> files;  ///< repro.py, and then those that lie beside it.
  Symptom symptom;
  /// For one that was made of the user's source: it runs in the sandbox, in a copy of this.
  fs::path users_folder;
  Seconds limit;
};

/// Runs the reproducer as its reader would, so that a release needs nothing of this tool's.
class ReleaseJudge {
 public:
  /// Learns from the interpreter under test how the fault ends a run. Throws Error if it does not.
  ReleaseJudge(const Site& site, FinishedReproducer reproducer, std::string python,
               std::stop_token stop);

  [[nodiscard]] ReleaseTrial judge(const std::string& version,
                                   const ReleaseEnvironment& environment);

 private:
  struct Interpreter {
    std::string python;
    Environment variables;
  };

  [[nodiscard]] Finished run(const Interpreter& interpreter, bool compiles = true) const;
  bool passes_uncompiled_at_home();

  const Site& site_;
  FinishedReproducer reproducer_;
  Interpreter home_;
  std::stop_token stop_;
  Finished known_;
  std::optional<bool> passes_uncompiled_;
};

}  // namespace torch_reduce
