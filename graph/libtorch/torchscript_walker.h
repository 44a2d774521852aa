#pragma once

#include <ATen/core/ivalue.h>

#include <optional>

#include "graph/libtorch/recorder.h"

namespace torch::jit {
struct Module;
}

namespace torch_reduce {

struct WalkOptions {
  /// Tracing stores Python numbers as 0-d tensors; pass them as numbers again.
  bool restore_numbers = true;
  /// Keep what the model reads from `size()` as expressions.
  bool keep_size_expressions = false;
  bool exposes_what_is_read = true;
};

/// Runs the module's `forward` node by node under the recorder, with branches and loops resolved.
/// Unlike LibTorch's own interpreter, it knows each call's module and line, follows sizes, and
/// gives up on an endless loop. `arguments` starts with the module.
c10::IValue walk_forward(const torch::jit::Module& module,
                         const std::vector<c10::IValue>& arguments, const WalkOptions& options,
                         Recorder& recorder);

}  // namespace torch_reduce
