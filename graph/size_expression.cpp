#include "graph/size_expression.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "support/error.h"

namespace torch_reduce {
namespace {

enum class Yields : uint8_t { like_operands, integer, real };

struct Function {
  Yields yields;
  double (*compute)(double, double);
};

double round_to_digits(double number, double digits) {
  const double unit = std::pow(10.0, -digits);
  return std::nearbyint(number / unit) * unit;
}

// Sizes are far below 2^53, so doubles compute them exactly.
const Function& function_named(const std::string& name) {
  using enum Yields;
  static const std::map<std::string, Function> functions = {
      {"add", {like_operands, [](double a, double b) { return a + b; }}},
      {"sub", {like_operands, [](double a, double b) { return a - b; }}},
      {"mul", {like_operands, [](double a, double b) { return a * b; }}},
      {"floordiv", {like_operands, [](double a, double b) { return std::floor(a / b); }}},
      {"mod", {like_operands, [](double a, double b) { return a - (std::floor(a / b) * b); }}},
      {"pow", {like_operands, [](double a, double b) { return std::pow(a, b); }}},
      {"min", {like_operands, [](double a, double b) { return std::min(a, b); }}},
      {"max", {like_operands, [](double a, double b) { return std::max(a, b); }}},
      {"neg", {like_operands, [](double a, double) { return -a; }}},
      {"round", {like_operands, round_to_digits}},
      {"truediv", {real, [](double a, double b) { return a / b; }}},
      {"sqrt", {real, [](double a, double) { return std::sqrt(a); }}},
      {"float", {real, [](double a, double) { return a; }}},
      {"int", {integer, [](double a, double) { return std::trunc(a); }}},
      {"floor", {integer, [](double a, double) { return std::floor(a); }}},
      {"ceil", {integer, [](double a, double) { return std::ceil(a); }}},
  };
  const auto found = functions.find(name);
  if (found == functions.end()) throw Error("unknown function of sizes: " + name);
  return found->second;
}

Argument size_of(const List& operands, const SizesOf& sizes_of) {
  const auto* value = operands.size() == 2 ? operands[0].as<Value>() : nullptr;
  const auto* dim = operands.size() == 2 ? operands[1].as<int64_t>() : nullptr;
  if (value == nullptr || dim == nullptr) throw Error("a size needs a tensor and a dim");
  const Sizes sizes = sizes_of(value->id);
  const auto rank = std::ssize(sizes);
  if (*dim < -rank || *dim >= rank) throw Error("a size's dim is out of range");
  return {sizes[*dim < 0 ? *dim + rank : *dim]};
}

Argument compute(const SizeExpression& expression, const SizesOf& sizes_of) {
  if (expression.function == "size") return size_of(expression.operands, sizes_of);
  const auto& function = function_named(expression.function);
  std::vector<double> numbers;
  bool all_integers = true;
  for (const auto& operand : expression.operands) {
    const Argument number = fold_sizes(operand, sizes_of);
    if (const auto* integer = number.as<int64_t>()) {
      numbers.push_back(static_cast<double>(*integer));
    } else if (const auto* real = number.as<double>()) {
      numbers.push_back(*real);
      all_integers = false;
    } else {
      throw Error("an operand of " + expression.function + " is not a number");
    }
  }
  const bool rounds_to_integer = expression.function == "round" && numbers.size() == 1;
  numbers.resize(2);
  const double result = function.compute(numbers[0], numbers[1]);
  if (!(std::abs(result) < 0x1p62)) throw Error("a size expression has no finite value");
  if (rounds_to_integer || function.yields == Yields::integer ||
      (function.yields == Yields::like_operands && all_integers)) {
    return {static_cast<int64_t>(std::llround(result))};
  }
  return {result};
}

}  // namespace

Argument fold_sizes(Argument argument, const SizesOf& sizes_of) {
  walk(argument, [&](Argument& part) {
    if (const auto* expression = part.as<SizeExpression>()) part = compute(*expression, sizes_of);
  });
  return argument;
}

}  // namespace torch_reduce
