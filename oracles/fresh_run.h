#pragma once

// Running a finished reproducer as its reader will: in a new interpreter, with nothing watching it.

#include "oracles/outcome.h"
#include "workers/isolation.h"

namespace torch_reduce {

/// What a program from the user's source finds around it.
struct Surroundings {
  fs::path folder;
  Environment variables;  ///< Added to the user's own.

  /// With the variables through which it reads the words of the user's command, so that its text
  /// need not hold them. Of `--name=value`, the value.
  static Surroundings of(fs::path folder, const std::vector<std::string>& command);
};

/// Beyond a check's own limit, a fresh process must import PyTorch and start its compiler.
constexpr Seconds kFreshStart{300};

struct FreshRun {
  std::vector<fs::path> files;  ///< repro.py, and then those that must lie beside it.
  std::string python;
  Environment environment;
  /// Without a folder, it runs in an empty one.
  Surroundings surroundings;
  Isolation isolation;
  Seconds limit;
  /// Turn PyTorch's graph caches on, as some faults need, but away from those of the environment.
  bool has_own_graph_caches = false;
};

/// How it ends: with no symptom if it succeeds, and inconclusive if it does not end. The message
/// has its last words. Compare its symptoms with `Precision::by_ending`.
Outcome run_fresh(const FreshRun& run, const Workspace& workspace, const std::stop_token& stop);

}  // namespace torch_reduce
