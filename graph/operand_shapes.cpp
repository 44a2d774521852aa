#include "graph/operand_shapes.h"

#include <algorithm>
#include <array>

#include "support/text.h"

namespace torch_reduce {
namespace {

/// Of each tensor that a call is given, by the name of its parameter.
using Shapes = std::map<std::string, Sizes>;

bool are_alike(const Shapes& shapes, const std::string& name, const std::string& other) {
  return !shapes.contains(name) || !shapes.contains(other) || shapes.at(name) == shapes.at(other);
}

bool gradient_is_like(const Shapes& shapes, const std::string& result) {
  return std::ranges::all_of(std::array{"grad_out", "grad_out_", "grad_output", "grad_w"},
                             [&](const char* name) { return are_alike(shapes, name, result); });
}

Sizes without_last(const Sizes& sizes) {
  return {sizes.begin(), sizes.end() - (sizes.empty() ? 0 : 1)};
}

bool has_one_for_each_channel(const Shapes& shapes) {
  const Sizes& input = shapes.at("input");
  return std::ranges::all_of(shapes, [&](const auto& entry) {
    const auto& [name, sizes] = entry;
    if (name.starts_with("reserve") || name.starts_with("count") || sizes == Sizes{0}) return true;
    if (name == "input" || name.starts_with("grad")) return sizes.size() > 1;
    if (input.size() < 2) return false;
    // Statistics that are gathered from several ranks have a row for each.
    return element_count(sizes) == input[1] || (sizes.size() == 2 && sizes[1] == input[1]);
  });
}

bool has_one_for_each_row(const Call& call, const Shapes& shapes) {
  const Sizes& input = shapes.at("input");
  const auto* normalized = call.argument("normalized_shape")->as<List>();
  if (normalized == nullptr || normalized->size() > input.size()) return true;
  const int64_t rows = element_count({input.begin(), input.end() - std::ssize(*normalized)});
  return std::ranges::all_of(std::array{"mean", "rstd"}, [&](const char* name) {
    return !shapes.contains(name) || element_count(shapes.at(name)) == rows;
  });
}

/// Its tensors are batch, heads, length and width.
bool attention_fits(const Shapes& shapes) {
  const Sizes& query = shapes.at("query");
  const Sizes& key = shapes.at("key");
  const Sizes& value = shapes.at("value");
  if (query.size() != 4 || key.size() != 4 || value.size() != 4) return true;
  if (query[0] != key[0] || key[0] != value[0] || key[2] != value[2]) return false;
  if (key[1] == 0 || value[1] == 0 || query[1] % key[1] != 0 || query[1] % value[1] != 0)
    return false;
  if (!shapes.contains("out")) return true;
  // Some kernels pad its length.
  const Sizes& sums = shapes.at("logsumexp");
  return without_last(shapes.at("out")) == without_last(query) && sums.size() >= 3 &&
         sums[0] == query[0] && sums[1] == query[1] && sums[2] >= query[2];
}

bool samples_fit(const Shapes& shapes) {
  const Sizes& input = shapes.at("input");
  Sizes result = without_last(shapes.at("grid"));
  if (input.size() < 2 || result.empty()) return true;
  result.insert(result.begin() + 1, input[1]);
  return shapes.at("grad_output") == result;
}

/// Each list of a fused optimizer is empty, or has one tensor for each parameter.
bool states_fit(const Call& call, const Types& types) {
  const auto parameters = values_in(call.arguments.front());
  for (size_t i = 1; i < call.arguments.size(); ++i) {
    const auto states = values_in(call.arguments[i]);
    if (call.arguments[i].as<List>() == nullptr || states.empty()) continue;
    const bool are_counts = call.op->parameters[i].name == "state_steps";
    const auto fits = [&](ValueId state, ValueId parameter) {
      return are_counts || types.at(state).sizes == types.at(parameter).sizes;
    };
    if (!std::ranges::equal(states, parameters, fits)) return false;
  }
  return true;
}

}  // namespace

bool operands_fit(const Call& call, const Types& types) {
  if (!call.op->name.starts_with("aten::") || call.op->overload.ends_with("out")) return true;
  const std::string name(call.op->base_name());
  const bool is_backward = contains(name, "_backward");
  const bool is_attention = name.starts_with("_scaled_dot_product") && !name.ends_with("math");
  const bool is_optimizer = name.starts_with("_fused_") && call.argument("grads") != nullptr;
  const bool is_batch_norm = contains(name, "batch_norm");
  if (!is_backward && !is_attention && !is_optimizer && !is_batch_norm) return true;
  if (!std::ranges::all_of(call.operands(), [&](ValueId id) { return types.contains(id); }))
    return true;
  if (is_optimizer) return states_fit(call, types);

  Shapes shapes;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    if (const auto* tensor = call.arguments[i].as<Value>()) {
      shapes[call.op->parameters[i].name] = types.at(tensor->id).sizes;
    }
  }
  if (contains(name, "_norm") && shapes.contains("input")) {
    if (!gradient_is_like(shapes, "input")) return false;
    if (is_batch_norm) return has_one_for_each_channel(shapes);
    return call.argument("normalized_shape") == nullptr || has_one_for_each_row(call, shapes);
  }
  if (contains(name, "attention")) {
    return gradient_is_like(shapes, "out") && (!is_attention || attention_fits(shapes));
  }
  if (contains(name, "softmax")) return gradient_is_like(shapes, "output");
  if (contains(name, "max_pool")) return gradient_is_like(shapes, "indices");
  if (contains(name, "grid_sampler") && shapes.contains("input")) return samples_fit(shapes);
  return gradient_is_like(shapes, "saved_v");
}

}  // namespace torch_reduce
