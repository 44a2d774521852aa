#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "support/installation.h"

namespace torch_reduce {

/// The report for the compiler's maintainers: anonymous, and short enough for a GitHub issue.
std::string markdown_report(const nlohmann::json& result, const Installation& installation);

}  // namespace torch_reduce
