#pragma once

#include <cstdint>
#include <string>

namespace torch_reduce {

/// A saved TorchScript module, and how to call it.
struct TorchScriptSource {
  std::string model;
  std::string inputs;  ///< A file, or empty.
  std::string device = "cpu";
  int64_t seed = 0;
  bool keep_size_expressions = false;
  /// What the model turns into numbers, as with `item()`, is returned after its own outputs.
  bool exposes_what_is_read = true;
  /// A trace keeps sizes and scalars as tensors, which become numbers again.
  bool restore_numbers = true;
};

}  // namespace torch_reduce
