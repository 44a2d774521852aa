#include "support/gpus.h"

#include <dlfcn.h>

#include <algorithm>
#include <memory>
#include <optional>

namespace torch_reduce {
namespace {

// The driver brings the library, but only the CUDA Toolkit has nvml.h.
constexpr int kNvmlSuccess = 0;
struct NvmlMemory {
  uint64_t total, free, used;
};

template <typename... Arguments>
bool call(void* library, const char* name, Arguments... arguments) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-reinterpret-cast): dlsym knows no types.
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  return function != nullptr && function(arguments...) == kNvmlSuccess;
}

std::optional<int64_t> ask_nvml(const Gpu& gpu, const char* library) {
  const std::unique_ptr<void, int (*)(void*)> nvml(dlopen(library, RTLD_NOW | RTLD_NODELETE),
                                                   dlclose);
  if (!nvml || !call(nvml.get(), "nvmlInit_v2")) return std::nullopt;
  std::optional<int64_t> free;
  for (const std::string prefix : {"GPU-", "MIG-"}) {
    void* device = nullptr;
    NvmlMemory memory{};
    if (call(nvml.get(), "nvmlDeviceGetHandleByUUID", (prefix + gpu.uuid).c_str(), &device) &&
        call(nvml.get(), "nvmlDeviceGetMemoryInfo", device, &memory)) {
      // An older CUDA gives a slice the id of its whole card.
      free = std::min(free.value_or(gpu.total_bytes), static_cast<int64_t>(memory.free));
    }
  }
  call(nvml.get(), "nvmlShutdown");
  return free;
}

}  // namespace

int64_t free_bytes_of(const Gpu& gpu, const char* library) {
  return ask_nvml(gpu, library).value_or(gpu.total_bytes);
}

std::vector<int> stand_ins_for_first(const std::vector<Gpu>& gpus, const char* library) {
  // The driver keeps about a hundredth for itself.
  constexpr int64_t kLeastFreePercent = 98;
  std::vector<int> found = {0};
  for (int i = 1; i < std::ssize(gpus); ++i) {
    const int64_t total = gpus[i].total_bytes;
    if (total == gpus[0].total_bytes &&
        ask_nvml(gpus[i], library).value_or(0) * 100 >= total * kLeastFreePercent) {
      found.push_back(i);
    }
  }
  return found;
}

}  // namespace torch_reduce
