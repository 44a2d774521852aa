#include "minifier/explain/users_call.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "graph/serialise.h"
#include "support/json.h"

namespace torch_reduce {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Range, least, most, has_zero, has_nan, has_infinity)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UsersTensor, type, sizes, range, is_shared_input)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UsersOp, key, arguments, result, tensors)

namespace {

constexpr int64_t kMostElementsMeasured = 1 << 22;

bool can_be_measured(const TensorType& type) {
  return type.elements() > 0 && dtype_named(type.dtype).is_real() &&
         std::max(type.elements(), type.storage_elements) <= kMostElementsMeasured;
}

Range range_in(const Recorded& recorded, const Store& store) {
  const TensorType& type = recorded.type;
  const Base whole{.dtype = type.dtype,
                   .sizes = {type.storage_elements},
                   .fill = {.kind = Fill::Kind::stored, .file = recorded.file}};
  auto numbers = store.read(whole).gather(type.sizes, type.strides, type.offset).numbers();
  Range range{.has_zero = std::ranges::count(numbers, 0) > 0,
              .has_nan = std::ranges::any_of(numbers, [](auto x) { return std::isnan(x); }),
              .has_infinity = std::ranges::any_of(numbers, [](auto x) { return std::isinf(x); })};
  std::erase_if(numbers, [](long double x) { return !std::isfinite(x); });
  if (numbers.empty()) return range;
  range.least = static_cast<double>(std::ranges::min(numbers));
  range.most = static_cast<double>(std::ranges::max(numbers));
  return range;
}

/// It stays as the op is taken out of place, or its tensors are renamed.
std::string site_of(const Call& call) {
  std::string name = call.op->base_name();
  if (name.ends_with('_')) name.pop_back();
  return fmt::format("{} {} {}", name, call.origin.line, call.origin.module);
}

std::string key_of(const Call& call) {
  const auto values = call.defined().empty() ? call.operands() : call.defined();
  return fmt::format("{} {}", site_of(call), values.empty() ? -1 : values.front());
}

UsersOp op_in(const Graph& graph, const Call& call) {
  UsersOp op{key_of(call), call.arguments};
  auto values = call.operands();
  if (!call.defined().empty()) values.push_back(op.result.emplace(call.defined().front()));
  for (const ValueId value : values)
    op.tensors[value] = {graph.type(value), graph.type(value).sizes};
  return op;
}

/// The tensor that stands in `others` where `operand` does in `arguments`.
std::optional<ValueId> counterpart(ValueId operand, const List& arguments, const List& others) {
  for (size_t i = 0; i < std::min(arguments.size(), others.size()); ++i) {
    const auto ours = values_in(arguments[i]);
    const auto theirs = values_in(others[i]);
    const auto place = std::ranges::find(ours, operand);
    if (place == ours.end()) continue;
    if (ours.size() == theirs.size()) return theirs[place - ours.begin()];
    if (std::ranges::count(theirs, operand) > 0) return operand;
  }
  return std::nullopt;
}

/// Where `is` lacks one dim of size 1 that `was` has, `sizes` loses that too.
void drop_alike(const Sizes& was, const Sizes& is, Sizes& sizes) {
  if (was.size() != is.size() + 1 || was.size() > sizes.size()) return;
  for (ptrdiff_t dim = 0; dim < std::ssize(was); ++dim) {
    Sizes rest = was;
    rest.erase(rest.begin() + dim);
    if (was[dim] != 1 || rest != is) continue;
    sizes.erase(sizes.end() - (std::ssize(was) - dim));
    return;
  }
}

}  // namespace

std::optional<Range> range_of(const Graph& graph, Probe probe, Toolkit tools) {
  const auto type = graph.types.find(probe.value);
  if (type == graph.types.end() || !can_be_measured(type->second)) return std::nullopt;
  const auto evaluation = tools.evaluator.evaluate(graph, {probe});
  if (evaluation.failure) return std::nullopt;
  return range_in(evaluation.recorded.at(0), tools.store);
}

UsersCall::UsersCall(const Graph& graph) {
  follow({}, graph, /*has_users_tensors=*/true);
  std::map<int, std::set<ValueId>> inputs;  // By storage.
  for (const ValueId input : graph.inputs()) inputs[graph.type(input).storage].insert(input);
  for (auto& [key, op] : ops_) {
    for (auto& [value, tensor] : op.tensors)
      tensor.is_shared_input = inputs[tensor.type.storage].size() > 1;
  }
  for (const Setting& setting : graph.settings) settings_.push_back(setting.name);
}

void UsersCall::follow(const Graph& before, const Graph& after, bool has_users_tensors) {
  std::set<std::string> left;
  for (const Call& call : after.calls) left.insert(key_of(call));
  // By its key, and one that has lost its key also by its site.
  std::map<std::string, const Call*> earlier;
  for (const Call& call : before.calls) {
    if (!ops_.contains(key_of(call))) continue;
    earlier.emplace(key_of(call), &call);
    if (!left.contains(key_of(call))) earlier.emplace(site_of(call), &call);
  }
  std::map<std::string, UsersOp> followed;
  for (const Call& call : std::span(after.calls).subspan(after.first_op())) {
    const auto key = key_of(call);
    const auto found = earlier.find(earlier.contains(key) ? key : site_of(call));
    if (found == earlier.end()) {
      if (has_users_tensors) followed.emplace(key, op_in(after, call));
      continue;
    }
    const Call& was = *found->second;
    UsersOp& op = followed[key] = ops_.at(key_of(was));
    std::set<ValueId> seen;
    for (const ValueId operand : call.operands()) {
      const auto former = counterpart(operand, call.arguments, was.arguments);
      const auto users = counterpart(operand, call.arguments, op.arguments);
      if (!former || !users || !seen.insert(*users).second) continue;
      drop_alike(before.type(*former).sizes, after.type(operand).sizes, op.tensors[*users].sizes);
    }
  }
  ops_ = std::move(followed);
}

void UsersCall::measure(const Graph& graph, Toolkit tools) {
  std::map<std::string, size_t> places;
  for (size_t i = 0; i < graph.calls.size(); ++i) places.emplace(key_of(graph.calls[i]), i);
  std::vector<Probe> probes;
  for (const auto& [key, op] : ops_) {
    if (!places.contains(op.key)) continue;
    for (const auto& [value, tensor] : op.tensors) {
      if (tensor.range || !can_be_measured(tensor.type) || !graph.types.contains(value)) continue;
      probes.push_back({value, places[op.key] + (value == op.result ? 1 : 0)});
    }
  }
  if (probes.empty()) return;
  const auto evaluation = tools.evaluator.evaluate(graph, probes);
  if (evaluation.failure) return;
  for (const Recorded& recorded : evaluation.recorded) {
    const Range range = range_in(recorded, tools.store);
    for (auto& [key, op] : ops_) {
      if (op.tensors.contains(recorded.id)) op.tensors[recorded.id].range = range;
    }
  }
}

const UsersTensor* UsersCall::operand_of(const Call& call, ValueId operand) const {
  const auto op = ops_.find(key_of(call));
  if (op == ops_.end()) return nullptr;
  const auto users = counterpart(operand, call.arguments, op->second.arguments);
  return users ? &op->second.tensors.at(*users) : nullptr;
}

const UsersTensor* UsersCall::result_of(const Call& call) const {
  const auto op = ops_.find(key_of(call));
  if (op == ops_.end()) return nullptr;
  const auto result = op->second.result;
  return result ? &op->second.tensors.at(*result) : nullptr;
}

const Argument* UsersCall::argument_of(const Call& call, size_t index) const {
  const auto op = ops_.find(key_of(call));
  if (op == ops_.end() || op->second.arguments.size() != call.arguments.size()) return nullptr;
  return &op->second.arguments[index];
}

std::vector<UsersTensor> UsersCall::tensors_for(const Graph& graph, ValueId input) const {
  std::vector<UsersTensor> tensors;
  for (const Call& call : std::span(graph.calls).subspan(graph.first_op())) {
    if (std::ranges::count(call.operands(), input) == 0) continue;
    const UsersTensor* tensor = operand_of(call, input);
    if (tensor == nullptr) return {};
    tensors.push_back(*tensor);
  }
  return tensors;
}

Sizes UsersCall::sizes_for(const Graph& graph, ValueId input, size_t dim) const {
  const size_t from_end = graph.type(input).sizes.size() - dim;
  std::set<int64_t> sizes;
  for (const UsersTensor& tensor : tensors_for(graph, input)) {
    if (from_end > tensor.sizes.size()) return {};
    sizes.insert(tensor.sizes[tensor.sizes.size() - from_end]);
  }
  return {sizes.begin(), sizes.end()};
}

bool UsersCall::has_setting(const std::string& name) const {
  return std::ranges::any_of(settings_, [&](auto& setting) { return setting.ends_with(name); });
}

void to_json(Json& out, const UsersCall& value) {
  out = {{"ops", value.ops_}, {"settings", value.settings_}};
}

void from_json(const Json& in, UsersCall& value) {
  in.at("ops").get_to(value.ops_);
  in.at("settings").get_to(value.settings_);
}

}  // namespace torch_reduce
