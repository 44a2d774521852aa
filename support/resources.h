#pragma once

#include <cstdint>
#include <string>

#include "support/process.h"

namespace torch_reduce {

/// What this process may use of the machine, under its cgroup and its SLURM job.
struct Resources {
  int64_t cores = 1;
  int64_t free_bytes = 0;
  int64_t total_bytes = 0;

  static Resources of_this_process();
  /// With /proc and /sys under `root`, and that many cores to run on.
  static Resources read(const fs::path& root, const Environment& variables, int64_t cores);
};

}  // namespace torch_reduce
