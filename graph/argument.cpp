#include "graph/argument.h"

#include <algorithm>
#include <numeric>

namespace torch_reduce {
namespace {

template <typename A, typename Visit>
void walk_any(A& argument, const Visit& visit) {
  visit(argument);
  auto* expression = argument.template as<SizeExpression>();
  if (auto* nested = expression ? &expression->operands : argument.template as<List>()) {
    for (auto& item : *nested) walk_any(item, visit);
  }
}

void collect_values(const Argument& argument, std::vector<ValueId>& values) {
  walk_any(argument, [&](const Argument& part) {
    if (const auto* value = part.as<Value>()) values.push_back(value->id);
  });
}

}  // namespace

int64_t element_count(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>());
}

Sizes contiguous_strides(const Sizes& sizes) {
  Sizes strides(sizes.size(), 1);
  for (size_t dim = sizes.size(); dim-- > 1;) {
    strides[dim - 1] = strides[dim] * std::max<int64_t>(sizes[dim], 1);
  }
  return strides;
}

bool SizeExpression::operator==(const SizeExpression&) const = default;
bool Argument::operator==(const Argument&) const = default;

Argument integer_list(const Sizes& integers) {
  List list;
  for (const int64_t integer : integers) list.push_back({integer});
  return {list};
}

void walk(const Argument& argument, const std::function<void(const Argument&)>& visit) {
  walk_any(argument, visit);
}

void walk(Argument& argument, const std::function<void(Argument&)>& visit) {
  walk_any(argument, visit);
}

std::vector<ValueId> values_in(const Argument& argument) {
  std::vector<ValueId> values;
  collect_values(argument, values);
  return values;
}

std::vector<ValueId> values_in(const List& arguments) {
  std::vector<ValueId> values;
  for (const auto& argument : arguments) collect_values(argument, values);
  return values;
}

}  // namespace torch_reduce
