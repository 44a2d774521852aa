#pragma once

// Options from YAML. Paths in a file are relative to that file. Errors name its line.

#include <filesystem>
#include <vector>

#include "tools/options/request.h"

namespace torch_reduce::cli {

void apply_config(const std::filesystem::path& file, Request& request);

/// The same for options that are in no file. Their paths stay as they are.
void apply_config_text(const std::string& text, Request& request);

/// Each entry is a source, or a map with `source` and options that replace those of `defaults`.
std::vector<Request> read_batch_list(const std::filesystem::path& file, const Request& defaults);

}  // namespace torch_reduce::cli
