#include "graph/python/literal.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "support/error.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

std::string python_element(const TensorData& data, int64_t index) {
  const long double number = data.get(index);
  if (data.dtype().category == Category::boolean) return number != 0 ? "True" : "False";
  if (data.dtype().is_integer()) return std::to_string(static_cast<int64_t>(number));
  TensorData read_back(data.dtype(), {});
  for (int digits = 1; digits < 17; ++digits) {
    const double shortened = with_digits(static_cast<double>(number), digits);
    read_back.set(0, shortened);
    if (read_back.get(0) == number) return python_float(shortened);
  }
  return python_float(static_cast<double>(number));
}

std::string nested_elements(const TensorData& data, size_t dim, int64_t& next) {
  if (dim == data.sizes().size()) return python_element(data, next++);
  std::vector<std::string> items(data.sizes()[dim]);
  for (auto& item : items) item = nested_elements(data, dim + 1, next);
  return "[" + join(items, ", ") + "]";
}

std::string python_value(const Json& json) {
  if (json.is_null()) return "None";
  if (json.is_boolean()) return json == true ? "True" : "False";
  if (json.is_string()) return python_string(json.get<std::string>());
  if (json.is_number()) return json.dump();
  std::vector<std::string> items;
  for (const auto& [key, item] : json.items()) {
    items.push_back((json.is_object() ? python_string(key) + ": " : "") + python_value(item));
  }
  return json.is_object() ? "{" + join(items, ", ") + "}" : "[" + join(items, ", ") + "]";
}

struct ArgumentPrinter {
  const Naming& naming;

  [[nodiscard]] std::vector<std::string> each(const List& list) const {
    std::vector<std::string> items;
    for (const auto& item : list) items.push_back(std::visit(*this, item.content));
    return items;
  }

  std::string operator()(std::monostate /*none*/) const { return "None"; }
  std::string operator()(bool flag) const { return flag ? "True" : "False"; }
  std::string operator()(int64_t integer) const { return std::to_string(integer); }
  std::string operator()(double real) const { return python_float(real); }
  std::string operator()(std::complex<double> number) const {
    return fmt::format("complex({}, {})", python_float(number.real()), python_float(number.imag()));
  }
  std::string operator()(const std::string& text) const { return python_string(text); }
  std::string operator()(const Constant& constant) const {
    return constant.kind == Constant::Kind::device ? naming.device(constant.name)
                                                   : "torch." + constant.name;
  }
  std::string operator()(Value value) const { return naming.value(value.id); }
  std::string operator()(const List& list) const { return "[" + join(each(list), ", ") + "]"; }
  std::string operator()(const SizeExpression& expression) const {
    static const std::map<std::string, std::string> infix = {
        {"add", " + "},     {"sub", " - "},       {"mul", " * "},
        {"truediv", " / "}, {"floordiv", " // "}, {"mod", " % "}};
    const auto operands = each(expression.operands);
    const auto& name = expression.function;
    if (name == "size") return fmt::format("{}.size({})", operands.at(0), operands.at(1));
    if (name == "neg") return fmt::format("(-{})", operands.at(0));
    if (infix.contains(name)) return "(" + join(operands, infix.at(name)) + ")";
    const bool in_math = name == "floor" || name == "ceil" || name == "sqrt";
    return fmt::format("{}{}({})", in_math ? "math." : "", name, join(operands, ", "));
  }
};

}  // namespace

// JSON's string syntax is a subset of Python's.
std::string python_string(std::string_view text) {
  return to_text(Json(text));
}

std::string python_float(double number) {
  if (std::isnan(number)) return "torch.nan";
  if (std::isinf(number)) return number > 0 ? "torch.inf" : "-torch.inf";
  const auto text = fmt::to_string(number);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string python_elements(const TensorData& data) {
  int64_t next = 0;
  return nested_elements(data, 0, next);
}

std::string python_from_json(std::string_view json) {
  const auto parsed = Json::parse(json, nullptr, false);
  if (parsed.is_discarded()) throw Error(fmt::format("{} is not JSON", json));
  return python_value(parsed);
}

bool is_python_name(std::string_view name) {
  static const std::set<std::string_view> keywords = {
      "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
      "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
      "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
      "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"};
  const auto allowed = [](unsigned char letter) {
    return letter < 128 && (std::isalnum(letter) != 0 || letter == '_');
  };
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name.front())) == 0 &&
         std::ranges::all_of(name, allowed) && !keywords.contains(name);
}

std::string python_argument(const Argument& argument, const Naming& naming) {
  return std::visit(ArgumentPrinter{naming}, argument.content);
}

}  // namespace torch_reduce
