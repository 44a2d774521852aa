#pragma once

// Options from YAML. Paths in a file are relative to that file. Errors name its line.

#include <filesystem>
#include <vector>

#include "tools/cli/option_table.h"

namespace torch_reduce::cli {

void apply_config(const std::filesystem::path& file, Request& request);

/// Each entry is a source, or a map with `source` and options that replace those of `defaults`.
std::vector<Request> read_batch_list(const std::filesystem::path& file, const Request& defaults);

}  // namespace torch_reduce::cli
