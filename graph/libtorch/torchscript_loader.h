#pragma once

#include <torch/csrc/jit/api/module.h>

#include "graph/store.h"
#include "graph/torchscript_source.h"

namespace torch_reduce {

struct LoadedModule {
  torch::jit::Module module;
  std::vector<c10::IValue> arguments;  ///< For `forward`: the module first, defaults filled in.
};

/// Loads both files onto the source's device, without running any pickled code.
/// Throws Error, naming the file and what is wrong with it.
LoadedModule load_torchscript(const TorchScriptSource& source, const Store& store);

}  // namespace torch_reduce
