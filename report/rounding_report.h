#pragma once

// How a result's rows of rounding are shown.

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "support/installation.h"

namespace torch_reduce {

/// A heading, and the rows with the largest shares. Empty without rows.
std::vector<std::string> rounding_table(const nlohmann::json& result);
/// A sentence for each cast of the user's that the compiler leaves out.
std::vector<std::string> dropped_casts(const nlohmann::json& result);
/// The plot and the table as a part of a page. Empty without rows.
std::string rounding_section(const nlohmann::json& result, const Installation& installation);
/// The page for a verdict of noise.
std::string noise_page(const nlohmann::json& result, const Installation& installation);

}  // namespace torch_reduce
