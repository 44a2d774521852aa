#include "graph/graph.h"

#include <algorithm>

#include "support/error.h"

namespace torch_reduce {

std::vector<ValueId> Call::written() const {
  List targets;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (op->parameters[i].written) targets.push_back(arguments[i]);
  }
  return values_in(targets);
}

bool Call::allocates_without_writing() const {
  static const std::set<std::string> names = {"aten::empty",          "aten::empty_like",
                                              "aten::empty_permuted", "aten::empty_strided",
                                              "aten::new_empty",      "aten::new_empty_strided"};
  return names.contains(op->name);
}

const Argument* Call::argument(std::string_view name) const {
  const auto found = std::ranges::find(op->parameters, name, &Parameter::name);
  return found == op->parameters.end() ? nullptr : &arguments[found - op->parameters.begin()];
}

std::vector<ValueId> Graph::inputs() const {
  const size_t views = first_op();
  std::set<ValueId> used(outputs.begin(), outputs.end());
  for (size_t i = views; i < calls.size(); ++i) {
    for (const ValueId operand : calls[i].operands()) used.insert(operand);
  }
  // Each base is followed by its views, so that the order does not depend on the layouts.
  std::map<ValueId, std::vector<ValueId>> views_of;
  for (size_t i = 0; i < views; ++i) {
    for (const ValueId view : calls[i].defined()) {
      if (used.contains(view)) views_of[base_of(view).id].push_back(view);
    }
  }
  std::vector<ValueId> result;
  for (const auto& base : bases) {
    if (used.contains(base.id)) result.push_back(base.id);
    std::ranges::copy(views_of[base.id], std::back_inserter(result));
  }
  return result;
}

size_t Graph::first_op() const {
  return std::ranges::find(calls, false, &Call::makes_input) - calls.begin();
}

int64_t Graph::input_elements() const {
  int64_t total = 0;
  for (const ValueId input : inputs()) total += type(input).elements();
  return total;
}

ValueId Graph::unused_id() const {
  ValueId highest = -1;
  for (const auto& base : bases) highest = std::max(highest, base.id);
  for (const auto& call : calls) {
    for (const ValueId value : call.defined()) highest = std::max(highest, value);
    for (const ValueId value : call.operands()) highest = std::max(highest, value);
  }
  for (const ValueId output : outputs) highest = std::max(highest, output);
  return highest + 1;
}

const Base& Graph::base_of(ValueId input) const {
  for (size_t i = first_op(); i-- > 0;) {
    if (std::ranges::count(calls[i].defined(), input) > 0) input = calls[i].operands().at(0);
  }
  const auto found = std::ranges::find(bases, input, &Base::id);
  if (found == bases.end()) throw Error("value " + std::to_string(input) + " is not an input");
  return *found;
}

std::map<ValueId, size_t> Graph::producers() const {
  std::map<ValueId, size_t> result;
  for (size_t i = 0; i < calls.size(); ++i) {
    for (const ValueId value : calls[i].defined()) result[value] = i;
  }
  return result;
}

bool Graph::is_random() const {
  // Dropout and attention are tagged as random even where they draw nothing.
  return std::ranges::any_of(calls, [](const Call& call) {
    const auto is = [&](std::string_view name, const Argument& value) {
      const auto* argument = call.argument(name);
      return argument != nullptr && *argument == value;
    };
    return call.op->random && !is("train", {false}) && !is("training", {false}) &&
           !is("dropout_p", {0.0}) && !is("dropout", {0.0});
  });
}

bool Graph::has_kept_calls() const {
  return std::ranges::any_of(calls, [](const Call& call) { return call.op->is_kept(); });
}

Graph moved_to(Graph graph, const std::string& device) {
  for (auto& base : graph.bases) base.device = device;
  for (auto& [id, type] : graph.types) type.device = device;
  for (auto& call : graph.calls) {
    // Without a device, a factory call makes its tensor on the CPU; others follow their operand.
    const bool is_factory = call.arguments.empty() || call.arguments[0].as<Value>() == nullptr;
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      const auto* constant = call.arguments[i].as<Constant>();
      if ((constant != nullptr && constant->kind == Constant::Kind::device) ||
          (is_factory && call.op->parameters[i].name == "device" && call.arguments[i].is_none())) {
        call.arguments[i] = {Constant{Constant::Kind::device, device}};
      }
    }
    for (auto& body : call.bodies) body.graph = moved_to(std::move(body.graph), device);
  }
  return graph;
}

std::string device_type(const std::string& device) {
  return device.substr(0, device.find(':'));
}

}  // namespace torch_reduce
