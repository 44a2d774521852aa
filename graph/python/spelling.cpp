#include "graph/python/spelling.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "support/text.h"

namespace torch_reduce {
namespace {

bool is_method(const std::string& name) {
  static const auto methods = words_in(
      "as_strided chunk clone contiguous detach expand expand_as flatten index_put masked_fill "
      "new_empty new_full new_ones new_zeros permute repeat reshape reshape_as split "
      "split_with_sizes squeeze sum_to_size t to transpose type_as unbind unflatten unfold "
      "unsqueeze view view_as");
  return methods.contains(name) || (name.ends_with('_') && !name.starts_with("_foreach"));
}

bool is_functional(const std::string& name) {
  static const auto functions = words_in(
      "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d avg_pool1d avg_pool2d "
      "avg_pool3d conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d elu gelu "
      "glu hardsigmoid hardswish hardtanh leaky_relu linear max_pool1d max_pool2d max_pool3d mish "
      "one_hot pad scaled_dot_product_attention silu softplus softshrink");
  return functions.contains(name);
}

bool is_default(const Call& call, size_t index) {
  return call.op->parameters[index].default_value == call.arguments[index];
}

/// Arguments from `first` on, without those at their defaults.
std::string argument_list(const Call& call, size_t first, const Naming& naming) {
  const auto& parameters = call.op->parameters;
  // A parameter called `from` cannot be a keyword, so all up to it are given by position.
  size_t positional = first;
  for (size_t i = first; i < parameters.size(); ++i) {
    const auto& name = parameters[i].name;
    if (parameters[i].keyword_only) break;
    if (!parameters[i].default_value || (!is_python_name(name) && !is_default(call, i))) {
      positional = i + 1;
    }
  }
  std::vector<std::string> items;
  for (size_t i = first; i < parameters.size(); ++i) {
    if (i >= positional && is_default(call, i)) continue;
    const auto text = python_argument(call.arguments[i], naming);
    const bool follows_tensors =
        i == positional && !parameters[i].keyword_only && !values_in(call.arguments[i]).empty();
    if (follows_tensors) ++positional;
    items.push_back(i < positional ? text : parameters[i].name + "=" + text);
  }
  return join(items, ", ");
}

std::string attribute(const std::string& owner, const std::string& name) {
  return is_python_name(name) ? owner + "." + name
                              : fmt::format("getattr({}, {})", owner, python_string(name));
}

std::string exact(const Call& call, const Naming& naming) {
  const Op& op = *call.op;
  const auto library = attribute("torch.ops", op.name.substr(0, op.name.find(':')));
  const auto overload = op.overload.empty() ? "default" : op.overload;
  return fmt::format("{}({})", attribute(attribute(library, op.base_name()), overload),
                     argument_list(call, 0, naming));
}

std::optional<std::string> as_operator(const Call& call, const Naming& naming) {
  static const std::map<std::string, std::string> symbols = {
      {"add", "+"},       {"sub", "-"},    {"mul", "*"},     {"div", "/"},
      {"matmul", "@"},    {"eq", "=="},    {"ne", "!="},     {"floor_divide", "//"},
      {"lt", "<"},        {"le", "<="},    {"gt", ">"},      {"ge", ">="},
      {"remainder", "%"}, {"__or__", "|"}, {"__and__", "&"}, {"__xor__", "^"}};
  const auto symbol = symbols.find(call.op->base_name());
  if (symbol == symbols.end() || call.arguments.size() < 2) return std::nullopt;
  for (size_t i = 2; i < call.arguments.size(); ++i) {
    if (!is_default(call, i)) return std::nullopt;
  }
  return fmt::format("{} {} {}", python_argument(call.arguments[0], naming), symbol->second,
                     python_argument(call.arguments[1], naming));
}

std::string slice_text(const Call& call, const Naming& naming) {
  const auto unless = [&](size_t index, int64_t implied) {
    const Argument& bound = call.arguments[index];
    return bound.is_none() || bound == Argument{implied} ? "" : python_argument(bound, naming);
  };
  const auto step = unless(4, 1);
  return fmt::format("{}:{}{}{}", unless(2, 0), unless(3, std::numeric_limits<int64_t>::max()),
                     step.empty() ? "" : ":", step);
}

std::optional<std::string> as_subscript(const Call& call, const Types& types,
                                        const Naming& naming) {
  const auto name = call.op->base_name();
  if (name != "select" && name != "slice") return std::nullopt;
  const auto* dim = call.arguments[1].as<int64_t>();
  const auto type = types.find(call.operands().at(0));
  if (dim == nullptr || type == types.end()) return std::nullopt;
  const auto rank = std::ssize(type->second.sizes);
  const int64_t before = *dim < 0 ? *dim + rank : *dim;
  const int64_t behind = rank - 1 - before;
  if (before < 0 || behind < 0) return std::nullopt;
  const bool from_end = before > 1 && behind < before;
  std::vector<std::string> items(from_end ? 1 : before, from_end ? "..." : ":");
  items.push_back(name == "select" ? python_argument(call.arguments[2], naming)
                                   : slice_text(call, naming));
  if (from_end) items.insert(items.end(), behind, ":");
  return fmt::format("{}[{}]", python_argument(call.arguments[0], naming), join(items, ", "));
}

/// There is no `torch.index`.
std::string as_indexing(const Call& call, const Naming& naming) {
  std::vector<std::string> items;
  for (const Argument& index : *call.arguments.at(1).as<List>()) {
    items.push_back(index.is_none() ? ":" : python_argument(index, naming));
  }
  return fmt::format("{}[{}]", python_argument(call.arguments[0], naming), join(items, ", "));
}

/// These views have neither a function nor a method.
std::optional<std::string> as_suffix(const Call& call, const Naming& naming) {
  static const std::map<std::string, std::string> suffixes = {
      {"mT", ".mT"}, {"mH", ".mH"}, {"numpy_T", ".T"}, {"matrix_H", ".H"}, {"alias", "[...]"}};
  const auto suffix = suffixes.find(call.op->base_name());
  if (suffix == suffixes.end()) return std::nullopt;
  return python_argument(call.arguments.at(0), naming) + suffix->second;
}

std::string as_method(const Call& call, const Naming& naming) {
  const auto name = call.op->base_name();
  const auto self = python_argument(call.arguments[0], naming);
  auto rest = argument_list(call, 1, naming);
  if (name == "permute" && rest == "[1, 0]") return self + ".t()";
  static const auto takes_loose_sizes = words_in("expand permute repeat reshape view");
  if (takes_loose_sizes.contains(name) && rest.size() > 2 && rest.starts_with('[') &&
      rest.ends_with(']')) {
    rest = rest.substr(1, rest.size() - 2);
  }
  return fmt::format("{}.{}({})", self, name, rest);
}

std::string function_name(const std::string& name) {
  if (is_functional(name)) return "F." + name;
  for (const std::string module : {"special", "linalg", "fft"}) {
    if (name.starts_with(module + "_")) {
      return fmt::format("torch.{}.{}", module, name.substr(module.size() + 1));
    }
  }
  return "torch." + name;
}

}  // namespace

std::string python_call(const Call& call, const Types& types, const Naming& naming) {
  if (!call.readable || !call.op->is_aten()) return exact(call, naming);
  if (auto text = as_operator(call, naming)) return *text;
  if (auto text = as_subscript(call, types, naming)) return *text;
  if (auto text = as_suffix(call, naming)) return *text;
  const auto name = call.op->base_name();
  if (name == "index" && call.arguments.at(1).as<List>() != nullptr)
    return as_indexing(call, naming);
  if (is_method(name) && !call.arguments.empty() && call.arguments[0].as<Value>() != nullptr) {
    return as_method(call, naming);
  }
  return fmt::format("{}({})", function_name(name), argument_list(call, 0, naming));
}

}  // namespace torch_reduce
