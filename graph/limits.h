#pragma once

// Far above real use; docs/limits.md states them.

#include <cstdint>

namespace torch_reduce {

constexpr int64_t kMostOps = 200'000;
/// TorchScript nodes run during capture. It ends an endless loop that calls no op.
constexpr int64_t kMostTorchScriptSteps = 10'000'000;
constexpr int64_t kMostTensorBytes = int64_t{64} << 30;

}  // namespace torch_reduce
