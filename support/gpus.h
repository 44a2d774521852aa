#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace torch_reduce {

/// As CUDA shows it: a card, or with MIG a slice of one.
struct Gpu {
  std::string uuid;
  int64_t total_bytes = 0;
};

inline constexpr const char* kNvml = "libnvidia-ml.so.1";

/// The driver's library, which tells of memory without a CUDA context. It may be missing.
class Nvml {
 public:
  explicit Nvml(const char* library = kNvml);
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  [[nodiscard]] std::optional<int64_t> free_bytes_of(const Gpu& gpu) const;
  /// Of each one in the machine; 0 where it will not tell.
  [[nodiscard]] std::vector<int64_t> free_bytes_of_cards() const;

 private:
  std::unique_ptr<void, int (*)(void*)> library_;
};

/// All of its memory if NVML does not know it, as on ROCm.
int64_t free_bytes_of(const Gpu& gpu, const char* library = kNvml);

/// The positions of the GPUs that can stand in for the first: itself, and those of its size that
/// are known to be idle. Another kind of card would run other kernels.
std::vector<int> stand_ins_for_first(const std::vector<Gpu>& gpus, const char* library = kNvml);

/// Hands GPUs to new workers in turn, from any thread.
class GpuRotation {
 public:
  explicit GpuRotation(std::vector<int> gpus) : gpus_(std::move(gpus)) {}
  int next() { return gpus_.empty() ? 0 : gpus_[turn_++ % gpus_.size()]; }

 private:
  std::vector<int> gpus_;
  std::atomic<size_t> turn_ = 0;
};

/// CUDA's words for a kernel's error that ends its context, if the message has them. Otherwise
/// empty.
std::string_view error_of_kernel_in(std::string_view message);
/// Whether it is the one that a sound process gets when another's error resets the GPU.
bool may_be_of_other_process(std::string_view message);

}  // namespace torch_reduce
