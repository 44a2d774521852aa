#pragma once

#include <nlohmann/json_fwd.hpp>
#include <type_traits>

// Declares what TORCH_REDUCE_FIELDS in support/json.h defines, without the cost of that header.
#define TORCH_REDUCE_HAS_FIELDS(Type)                   \
  void to_json(nlohmann::json& out, const Type& value); \
  void from_json(const nlohmann::json& in, std::add_lvalue_reference_t<Type> value);
