#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "torch_reduce/torch_reduce.h"

namespace torch_reduce::cli {

/// What one command line, config file or entry of a batch list asks for.
struct Request {
  Options options;
  bool json = false;
  bool has_output = false;
  std::string ray;
};

/// An option, for both the command line and YAML.
struct OptionSpec {
  enum class Takes : uint8_t { nothing, text, path, several };
  std::string name;  ///< Without its dashes.
  Takes takes;
  std::string placeholder;
  std::string help;
  /// Gets each value as text; a switch gets "true" or "false". Throws Error.
  std::function<void(Request&, const std::vector<std::string>&)> apply;
};

std::span<const OptionSpec> option_table();

}  // namespace torch_reduce::cli
