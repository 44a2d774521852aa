#pragma once

#include <nlohmann/json_fwd.hpp>

#include "oracles/oracle.h"

namespace torch_reduce {

void to_json(nlohmann::json& out, const Errors& errors);
void from_json(const nlohmann::json& in, Errors& errors);
void to_json(nlohmann::json& out, const Symptom& symptom);
void from_json(const nlohmann::json& in, Symptom& symptom);
void to_json(nlohmann::json& out, const Outcome& outcome);
void from_json(const nlohmann::json& in, Outcome& outcome);
void to_json(nlohmann::json& out, const Target& target);
void from_json(const nlohmann::json& in, Target& target);

}  // namespace torch_reduce
