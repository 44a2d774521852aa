#include "support/gpus.h"

#include <dlfcn.h>

#include <algorithm>

#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr const char* kLaunchFailure = "unspecified launch failure";

// The driver brings the library, but only the CUDA Toolkit has nvml.h.
constexpr int kNvmlSuccess = 0;
struct NvmlMemory {
  uint64_t total, free, used;
};

template <typename... Arguments>
bool call(void* library, const char* name, Arguments... arguments) {
  if (library == nullptr) return false;
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-reinterpret-cast): dlsym knows no types.
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  return function != nullptr && function(arguments...) == kNvmlSuccess;
}

template <typename Name>
std::optional<int64_t> free_bytes_by(void* library, const char* finder, Name name) {
  void* device = nullptr;
  NvmlMemory memory{};
  const bool is_known = call(library, finder, name, &device) &&
                        call(library, "nvmlDeviceGetMemoryInfo", device, &memory);
  return is_known ? std::optional(static_cast<int64_t>(memory.free)) : std::nullopt;
}

}  // namespace

Nvml::Nvml(const char* library) : library_(dlopen(library, RTLD_NOW | RTLD_NODELETE), dlclose) {
  if (!call(library_.get(), "nvmlInit_v2")) library_.reset();
}

Nvml::~Nvml() {
  call(library_.get(), "nvmlShutdown");
}

std::optional<int64_t> Nvml::free_bytes_of(const Gpu& gpu) const {
  std::optional<int64_t> free;
  for (const std::string prefix : {"GPU-", "MIG-"}) {
    const auto told =
        free_bytes_by(library_.get(), "nvmlDeviceGetHandleByUUID", (prefix + gpu.uuid).c_str());
    // An older CUDA gives a slice the id of its whole card.
    if (told) free = std::min(free.value_or(gpu.total_bytes), *told);
  }
  return free;
}

std::vector<int64_t> Nvml::free_bytes_of_cards() const {
  unsigned count = 0;
  call(library_.get(), "nvmlDeviceGetCount_v2", &count);
  std::vector<int64_t> free(count);
  for (unsigned i = 0; i < count; ++i) {
    free[i] = free_bytes_by(library_.get(), "nvmlDeviceGetHandleByIndex_v2", i).value_or(0);
  }
  return free;
}

int64_t free_bytes_of(const Gpu& gpu, const char* library) {
  return Nvml(library).free_bytes_of(gpu).value_or(gpu.total_bytes);
}

std::vector<int> stand_ins_for_first(const std::vector<Gpu>& gpus, const char* library) {
  // The driver keeps about a hundredth for itself.
  constexpr int64_t kLeastFreePercent = 98;
  const Nvml nvml(library);
  std::vector<int> found = {0};
  for (int i = 1; i < std::ssize(gpus); ++i) {
    const int64_t total = gpus[i].total_bytes;
    if (total == gpus[0].total_bytes &&
        nvml.free_bytes_of(gpus[i]).value_or(0) * 100 >= total * kLeastFreePercent) {
      found.push_back(i);
    }
  }
  return found;
}

std::string_view error_of_kernel_in(std::string_view message) {
  for (const char* words :
       {"device-side assert", "illegal memory access", "misaligned address", kLaunchFailure}) {
    if (contains(message, words)) return words;
  }
  return {};
}

bool may_be_of_other_process(std::string_view message) {
  return contains(message, kLaunchFailure);
}

}  // namespace torch_reduce
