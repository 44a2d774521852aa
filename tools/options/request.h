#pragma once

#include <string>

#include "session/option_table.h"

namespace torch_reduce::cli {

/// What one command line, config file or entry of a batch list asks for.
struct Request {
  Options options;
  // The command's own, which the library does not have.
  bool json = false;
  std::string ray;
};

}  // namespace torch_reduce::cli
