#pragma once

#include <string>
#include <vector>

namespace torch_reduce {

/// A saved TorchScript module, and how to call it.
struct TorchScriptSource {
  std::string model;
  std::string inputs;              ///< A `torch.save` file, or empty.
  std::vector<std::string> specs;  ///< Otherwise, as `--input` takes them.
  std::string device = "cpu";
  int64_t seed = 0;
  bool keep_size_expressions = false;
  /// What the model turns into numbers, as with `item()`, is returned after its own outputs.
  bool exposes_what_is_read = true;
};

}  // namespace torch_reduce
