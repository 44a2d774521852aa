#pragma once

#include <nlohmann/json.hpp>
#include <vector>

namespace torch_reduce {

/// A result's conditions, the most specific first.
std::vector<nlohmann::json> ordered_triggers(const nlohmann::json& result);

/// Whether it tells this fault from others. Most faults hide at size 1, or when all is zero.
bool is_specific(const nlohmann::json& condition);

}  // namespace torch_reduce
