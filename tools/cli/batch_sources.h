#pragma once

#include "tools/options/request.h"

namespace torch_reduce::cli {

/// The models that files, folders and YAML lists stand for; docs/commands.md gives the rules.
/// Throws Error.
std::vector<Options> find_models(const std::vector<std::string>& sources, const Request& defaults);

}  // namespace torch_reduce::cli
