#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "support/installation.h"

namespace torch_reduce {

/// The page for the model's owner: one file, with no script and nothing to download.
std::string html_report(const nlohmann::json& result, const Installation& installation);

}  // namespace torch_reduce
