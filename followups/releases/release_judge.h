#pragma once

#include "followups/releases/bisection.h"
#include "followups/releases/release_index.h"
#include "oracles/fresh_run.h"

namespace torch_reduce {

/// Tries a reproducer on other releases, which need nothing installed but PyTorch.
class ReleaseJudge {
 public:
  /// Learns from `home`, a run with the interpreter under test, how the fault ends a run. Throws
  /// Error if it does not.
  ReleaseJudge(const Workspace& workspace, FreshRun home, const Symptom& fault,
               std::stop_token stop);

  [[nodiscard]] ReleaseTrial judge(const std::string& version,
                                   const ReleaseEnvironment& environment);

 private:
  [[nodiscard]] Outcome run(FreshRun run, bool compiles = true) const;
  bool passes_uncompiled_at_home();

  const Workspace& workspace_;
  FreshRun home_;
  int runs_;
  std::stop_token stop_;
  Symptom ending_;
  std::optional<bool> passes_uncompiled_;
};

}  // namespace torch_reduce
