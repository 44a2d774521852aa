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
};

}  // namespace torch_reduce
