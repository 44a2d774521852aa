// An NVML with a busy card, idle ones, and one slice of another card that only its owner may ask
// about.

#include <array>
#include <cstdint>
#include <string_view>

namespace {

using Memory = std::array<uint64_t, 3>;  // Total, free and used.
constexpr Memory kCard = {80, 30, 50};
constexpr Memory kIdle = {80, 79, 1};
constexpr Memory kSlice = {10, 4, 6};
constexpr int kNoPermission = 4;
constexpr int kNotFound = 6;

}  // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming): they are NVML's names.
extern "C" {

int nvmlInit_v2() {
  return 0;
}

int nvmlDeviceGetHandleByUUID(const char* uuid, const Memory** device) {
  const std::string_view name = uuid;
  *device = name == "GPU-card" ? &kCard : nullptr;
  if (name.starts_with("GPU-idle")) *device = &kIdle;
  if (name == "MIG-slice") *device = &kSlice;
  return *device != nullptr || name == "GPU-sliced" ? 0 : kNotFound;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 3;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const Memory** device) {
  *device = std::array<const Memory*, 3>{&kCard, nullptr, &kIdle}.at(index);
  return 0;
}

int nvmlDeviceGetMemoryInfo(const Memory* device, Memory* memory) {
  if (device == nullptr) return kNoPermission;
  *memory = *device;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
#pragma GCC visibility pop
