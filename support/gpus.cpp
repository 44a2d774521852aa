#include "support/gpus.h"

#include <dlfcn.h>

#include <algorithm>
#include <memory>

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

}  // namespace

int64_t free_bytes_of(const Gpu& gpu, const char* library) {
  const std::unique_ptr<void, int (*)(void*)> nvml(dlopen(library, RTLD_NOW | RTLD_NODELETE),
                                                   dlclose);
  if (!nvml || !call(nvml.get(), "nvmlInit_v2")) return gpu.total_bytes;
  int64_t free = gpu.total_bytes;
  for (const std::string prefix : {"GPU-", "MIG-"}) {
    void* device = nullptr;
    NvmlMemory memory{};
    if (call(nvml.get(), "nvmlDeviceGetHandleByUUID", (prefix + gpu.uuid).c_str(), &device) &&
        call(nvml.get(), "nvmlDeviceGetMemoryInfo", device, &memory)) {
      // An older CUDA gives a slice the id of its whole card.
      free = std::min(free, static_cast<int64_t>(memory.free));
    }
  }
  call(nvml.get(), "nvmlShutdown");
  return free;
}

}  // namespace torch_reduce
