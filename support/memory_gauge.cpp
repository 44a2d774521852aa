#include "support/memory_gauge.h"

#include <algorithm>
#include <condition_variable>

#include "support/resources.h"

namespace torch_reduce {
namespace {

constexpr Seconds kBetweenSamples{0.25};
// A rerun keeps copies of its tensors, and may go on where the first run was ended.
constexpr int64_t kMarginOfRerun = 3;
constexpr int64_t kLeastHostBytesOfRun = int64_t{1} << 30;

}  // namespace

int runs_that_fit(const FreeMemory& before, const FreeMemory& least, bool uses_gpu) {
  int64_t runs = before.host / std::max(before.host - least.host, kLeastHostBytesOfRun);
  bool has_seen_gpu = false;
  for (size_t i = 0; i < before.gpus.size(); ++i) {
    const int64_t taken = before.gpus[i] - least.gpus[i];
    if (taken <= 0) continue;
    has_seen_gpu = true;
    runs = std::min(runs, before.gpus[i] / taken);
  }
  if (uses_gpu && !has_seen_gpu) return 1;
  return static_cast<int>(std::max<int64_t>(runs / kMarginOfRerun, 1));
}

MemoryGauge::MemoryGauge()
    : before_(read()), least_(before_), sampler_([this](const std::stop_token& stop) {
        std::condition_variable_any pause;
        for (std::unique_lock lock(mutex_); !stop.stop_requested();) {
          const FreeMemory now = read();
          least_.host = std::min(least_.host, now.host);
          for (size_t i = 0; i < std::min(now.gpus.size(), least_.gpus.size()); ++i) {
            least_.gpus[i] = std::min(least_.gpus[i], now.gpus[i]);
          }
          pause.wait_for(lock, stop, kBetweenSamples, [] { return false; });
        }
      }) {}

FreeMemory MemoryGauge::read() const {
  return {Resources::of_this_process().free_bytes, nvml_.free_bytes_of_cards()};
}

int MemoryGauge::runs_that_fit(bool uses_gpu) const {
  const std::scoped_lock lock(mutex_);
  return torch_reduce::runs_that_fit(before_, least_, uses_gpu);
}

}  // namespace torch_reduce
