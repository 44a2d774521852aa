#pragma once

#include <cstdint>
#include <string>

namespace torch_reduce {

/// As CUDA shows it: a card, or with MIG a slice of one.
struct Gpu {
  std::string uuid;
  int64_t total_bytes = 0;
};

/// Asks NVML, which needs no CUDA context. All of its memory if NVML does not know it, as on ROCm.
int64_t free_bytes_of(const Gpu& gpu, const char* library = "libnvidia-ml.so.1");

}  // namespace torch_reduce
