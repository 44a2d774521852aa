#pragma once

#include <string>
#include <vector>

namespace torch_reduce::cli {

/// Becomes the command, so that its output, signals and exit status are its own. It returns only
/// after showing the help.
int run_guard(std::vector<std::string> arguments, std::vector<std::string> command);

}  // namespace torch_reduce::cli
