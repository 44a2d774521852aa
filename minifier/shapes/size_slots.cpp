#include "minifier/shapes/size_slots.h"

#include <fmt/format.h>

#include <array>

#include "minifier/editing/rewrite.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// By the names that ATen's schemas use for numbers that are no sizes.
bool may_be_size(const Call& call, const Parameter& parameter) {
  static const std::set<std::string> others = {"self",
                                               "other",
                                               "alpha",
                                               "beta",
                                               "value",
                                               "fill_value",
                                               "exponent",
                                               "min",
                                               "max",
                                               "p",
                                               "ord",
                                               "mode",
                                               "low",
                                               "high",
                                               "correction",
                                               "reduction",
                                               "decimals",
                                               "dilation",
                                               "ignore_index",
                                               "padding_mode",
                                               "interpolation_mode"};
  if (call.op->base_name() == "arange" && parameter.name == "step") return false;
  return !is_axis(parameter) && !others.contains(parameter.name);
}

template <typename P>
auto& call_of(const SizeSlot& slot, P& graph) {
  auto* call = &graph.calls[slot.owner];
  for (const auto& [body, index] : slot.inside) call = &call->bodies[body].graph.calls[index];
  return *call;
}

/// `place` names the call.
void add_slots(const Call& call, SizeSlot place, std::vector<SizeSlot>& slots) {
  // TorchScript writes an open end of a slice as the largest integer.
  const auto is_size = [](const Argument& argument) {
    const auto* number = argument.as<int64_t>();
    return number != nullptr && *number > 0 && *number < (int64_t{1} << 40);
  };
  for (place.argument = 0; place.argument < call.arguments.size(); ++place.argument) {
    if (!may_be_size(call, call.op->parameters[place.argument])) continue;
    place.item = -1;
    if (is_size(call.arguments[place.argument])) slots.push_back(place);
    const auto* list = call.arguments[place.argument].as<List>();
    for (place.item = 0; list != nullptr && place.item < std::ssize(*list); ++place.item) {
      if (is_size((*list)[place.item])) slots.push_back(place);
    }
  }
  for (size_t body = 0; body < call.bodies.size(); ++body) {
    const auto& calls = call.bodies[body].graph.calls;
    for (size_t i = 0; i < calls.size() && !call.bodies[body].is_plain_equivalent(); ++i) {
      SizeSlot inner = place;
      inner.inside.emplace_back(body, i);
      add_slots(calls[i], inner, slots);
    }
  }
}

template <typename P>
auto& locate(const SizeSlot& slot, P& graph) {
  if (slot.in_base) return graph.bases[slot.owner].sizes[slot.item];
  auto& argument = call_of(slot, graph).arguments[slot.argument];
  auto& number = slot.item < 0 ? argument : (*argument.template as<List>())[slot.item];
  return *number.template as<int64_t>();
}

}  // namespace

int64_t& SizeSlot::in(Graph& graph) const {
  return locate(*this, graph);
}

int64_t SizeSlot::of(const Graph& graph) const {
  return locate(*this, graph);
}

std::string SizeSlot::label(const Graph& graph) const {
  if (in_base) return fmt::format("%{}.{}", graph.bases[owner].id, item);
  return fmt::format("{}.{}.{}", label_of(graph.calls[owner]), argument, item);
}

int64_t SizeSlot::least(const Graph& graph) const {
  if (in_base) return 1;
  const auto& name = call_of(*this, graph).op->parameters[argument].name;
  const bool may_vanish = contains(name, "pad") || contains(name, "offset") || name == "index" ||
                          name == "start" || name == "shifts" || name == "diagonal";
  return may_vanish ? 0 : 1;
}

std::vector<SizeSlot> size_slots(const Graph& graph) {
  std::vector<SizeSlot> slots;
  for (size_t base = 0; base < graph.bases.size(); ++base) {
    for (int dim = 0; dim < std::ssize(graph.bases[base].sizes); ++dim) {
      slots.push_back({true, base, 0, dim});
    }
  }
  for (size_t index = 0; index < graph.calls.size(); ++index) {
    add_slots(graph.calls[index], {false, index}, slots);
  }
  return slots;
}

}  // namespace torch_reduce
