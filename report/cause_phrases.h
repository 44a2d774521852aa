#pragma once

// What is said of the culprit in result.json. Each gives an empty text where that does not tell.

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace torch_reduce {

/// The component at fault in one word, as a title's tag.
std::string component_of(const nlohmann::json& result);
/// The first part of the compiler that fails.
std::string stage_of(const nlohmann::json& result);
/// The decision that makes it wrong.
std::string cause_of(const nlohmann::json& result);
/// The kernel, with its buffer and its ops.
std::string kernel_of(const nlohmann::json& result);
/// Where the report belongs, if that is not with PyTorch: a `name` and its `issues`, or null.
nlohmann::json project_of(const nlohmann::json& result);

}  // namespace torch_reduce
