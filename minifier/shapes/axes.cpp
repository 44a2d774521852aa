#include "minifier/shapes/axes.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/python/names.h"

namespace torch_reduce {

bool may_have_related_sizes(const Graph& graph) {
  // With more, the graph is still large for another reason, and each check of it is slow.
  constexpr int64_t kMostSizesLeft = 48;
  const auto left = std::ranges::count_if(size_slots(graph),
                                          [&](const SizeSlot& slot) { return slot.of(graph) > 1; });
  // Probes would be most of the compiles that a graph with kept calls costs.
  return left >= 2 && left <= kMostSizesLeft && !graph.has_kept_calls();
}

Axes::Axes(const Graph& graph, const std::vector<ValueId>& inputs, Toolkit tools)
    : graph_(graph), unchanged_(graph, tools) {
  std::vector<bool> covered(unchanged_.slots().size());
  for (const ValueId input : inputs) add_dims(input, covered);
  add_arguments(covered);
  for (size_t axis = 0; axis < count(); ++axis) present_.push_back(size_in(unchanged_, axis));
}

void Axes::add_dims(ValueId input, std::vector<bool>& covered) {
  const auto& slots = unchanged_.slots();
  const Sizes& was = graph_.type(input).sizes;
  for (size_t slot = 0; slot < slots.size() && slots[slot].in_base; ++slot) {
    if (covered[slot] || graph_.bases[slots[slot].owner].id != graph_.base_of(input).id) {
      continue;
    }
    Sketch sketch = unchanged_;
    const int64_t size = sketch.size(slot);
    if (!sketch.resize(slot, size * 2) && !sketch.resize(slot, size + 2)) continue;
    const auto [before, after] = std::ranges::mismatch(was, sketch.types().at(input).sizes);
    if (before == was.end() || *after <= *before) continue;
    for (size_t other = 0; other < slots.size(); ++other) {
      if (sketch.size(other) != unchanged_.size(other)) covered[other] = true;
    }
    axes_.push_back({fmt::format("{}.size({})", name_values(graph_).at(input), before - was.end()),
                     slot, input, size_t(before - was.begin()),
                     std::max<int64_t>((sketch.size(slot) - size) / (*after - *before), 1)});
  }
}

void Axes::add_arguments(const std::vector<bool>& covered) {
  const Names names = name_values(graph_);
  for (size_t slot = 0; slot < covered.size(); ++slot) {
    const SizeSlot& place = unchanged_.slots()[slot];
    if (place.in_base || covered[slot] || place.owner < graph_.first_op()) continue;
    const Call& call = graph_.calls[place.owner];
    if (call.op->is_kept()) continue;
    const Parameter& parameter = call.op->parameters[place.argument];
    // Strides and dilations of 1 abound, and nobody thinks of them as sizes.
    if (parameter.default_value && unchanged_.size(slot) == 1) continue;
    const bool has_name = !call.defined().empty() && call.written().empty();
    axes_.push_back(
        {fmt::format("{}'s {}{}", has_name ? names.at(call.defined()[0]) : call.op->base_name(),
                     parameter.name, place.item < 0 ? "" : fmt::format("[{}]", place.item)),
         slot});
  }
}

int64_t Axes::size_in(const Sketch& sketch, size_t axis) const {
  const Axis& place = axes_[axis];
  return place.input ? sketch.types().at(*place.input).sizes.at(place.dim)
                     : sketch.size(place.slot);
}

bool Axes::move(Sketch& sketch, size_t axis, int64_t size) const {
  const Axis& place = axes_[axis];
  const int64_t distance = size - size_in(sketch, axis);
  const int64_t wanted = sketch.size(place.slot) + (distance * place.step);
  return distance == 0 ||
         (wanted > 0 && sketch.resize(place.slot, wanted) && size_in(sketch, axis) == size);
}

bool Axes::can_grow(double factor) const {
  constexpr double kMoreInputElements = 2e6;
  constexpr double kMoreResultElements = 64e6;
  int64_t largest = 0;
  for (const auto& [value, type] : graph_.types) largest = std::max(largest, type.elements());
  return double(graph_.input_elements()) * (factor - 3) <= kMoreInputElements &&
         double(largest) * (factor - 3) <= kMoreResultElements;
}

std::optional<Sketch> Axes::with(size_t axis, int64_t size) const {
  if (!can_grow(double(size) / double(std::max<int64_t>(present_[axis], 1)))) return std::nullopt;
  Sketch sketch = unchanged_;
  if (!move(sketch, axis, size)) return std::nullopt;
  return sketch;
}

std::optional<Sketch> Axes::at(const Sizes& sizes) const {
  double factor = 1;
  for (size_t axis = 0; axis < count(); ++axis) {
    factor *= std::max(double(sizes[axis]) / double(std::max<int64_t>(present_[axis], 1)), 1.0);
  }
  if (!can_grow(factor)) return std::nullopt;
  Sketch sketch = unchanged_;
  // One that is moved can take another along, as a dim does the `k` that must fit in it.
  for (size_t axis = 0; axis < count(); ++axis) {
    if (!move(sketch, axis, sizes[axis])) return std::nullopt;
  }
  for (size_t axis = 0; axis < count(); ++axis) {
    if (size_in(sketch, axis) != sizes[axis]) return std::nullopt;
  }
  return sketch;
}

}  // namespace torch_reduce
