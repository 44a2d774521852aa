#pragma once

#include <CLI/CLI.hpp>

#include "support/error.h"

namespace torch_reduce::cli {

/// False if it has only shown the help or the version. Throws Error.
inline bool parse(CLI::App& app, std::vector<std::string> arguments) try {
  std::ranges::reverse(arguments);
  app.parse(arguments);
  return true;
} catch (const CLI::Success& shown) {
  app.exit(shown);
  return false;
} catch (const CLI::ParseError& problem) {
  throw Error(std::string(problem.what()) + ". See " + app.get_name() + " --help.");
}

}  // namespace torch_reduce::cli
