#pragma once

// What both reports say in the same words.

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace torch_reduce {

/// Names the compiler, the ops, the symptom and the trigger, in one line.
std::string title_of(const nlohmann::json& result);

/// The fields that both templates show, as plain text.
nlohmann::json common_fields(const nlohmann::json& result);

}  // namespace torch_reduce
