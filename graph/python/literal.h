#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "graph/argument.h"
#include "graph/tensor_data.h"

namespace torch_reduce {

/// A Python string literal that holds exactly this text, whatever is in it.
std::string python_string(std::string_view text);
std::string python_float(double number);
/// Nested lists, with the fewest digits that give the same elements back.
std::string python_elements(const TensorData& data);
/// The Python value that a JSON text stands for. Throws Error.
std::string python_from_json(std::string_view json);
bool is_python_name(std::string_view name);

/// What only the surrounding graph knows about an argument.
struct Naming {
  std::function<std::string(ValueId)> value;
  std::function<std::string(const std::string&)> device = python_string;
};

std::string python_argument(const Argument& argument, const Naming& naming);

}  // namespace torch_reduce
