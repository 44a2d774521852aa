#pragma once

#include <string>
#include <vector>

#include "tools/options/request.h"

namespace torch_reduce::cli {

constexpr int kFoundFault = 1;
constexpr int kCannotCheck = 2;
constexpr int kNothingToReduce = 3;
constexpr int kInterrupted = 130;

/// `words` are the command, if one is named, and its sources. Returns the exit status.
int run_command(std::vector<std::string> words, Request request);

}  // namespace torch_reduce::cli
