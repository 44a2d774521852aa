#pragma once

#include <mutex>
#include <thread>
#include <vector>

#include "support/gpus.h"

namespace torch_reduce {

struct FreeMemory {
  int64_t host = 0;
  std::vector<int64_t> gpus;
};

/// How many runs of a program fit side by side, if one has left that much free. At least 1.
int runs_that_fit(const FreeMemory& before, const FreeMemory& least, bool uses_gpu);

/// Follows the machine's free memory, which covers every process of a command.
class MemoryGauge {
 public:
  MemoryGauge();

  /// Of what has run since this object was made.
  [[nodiscard]] int runs_that_fit(bool uses_gpu) const;

 private:
  [[nodiscard]] FreeMemory read() const;

  Nvml nvml_;
  FreeMemory before_;
  mutable std::mutex mutex_;
  FreeMemory least_;
  std::jthread sampler_;
};

}  // namespace torch_reduce
