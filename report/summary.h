#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "support/files.h"

namespace torch_reduce {

constexpr size_t kMostSummaryLines = 12;

/// What the terminal shows of a result. `folder` is where its files lie, if it has a reproducer.
std::string summary_of(const nlohmann::json& result, const fs::path& folder);

}  // namespace torch_reduce
