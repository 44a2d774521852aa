#include <fmt/format.h>

#include <algorithm>

#include "graph/python/literal.h"
#include "graph/python/names.h"
#include "minifier/editing/rewrite.h"
#include "minifier/explain/factors.h"
#include "minifier/shapes/axes.h"

namespace torch_reduce {
namespace {

// Each question costs compiles of the whole graph.
constexpr int64_t kMostOpsVaried = 12;

List other_axes(int64_t axis, const Sizes& sizes, bool has_one_operand) {
  const int64_t rank = std::ssize(sizes);
  List others;
  for (int64_t other = 0; other < rank; ++other) {
    if (sizes[other] == 1 && has_one_operand) continue;  // There is no work to get wrong.
    if (other != axis && other != axis + rank) others.push_back({other - (axis < 0 ? rank : 0)});
  }
  return others;
}

bool makes_view(const Graph& graph, const Call& call) {
  const auto operands = call.operands();
  const auto results = call.defined();
  return call.written().empty() && !operands.empty() && !results.empty() &&
         graph.type(results[0]).storage == graph.type(operands[0]).storage;
}

bool is_window_step(const Call& call, size_t index) {
  const std::string& name = call.op->parameters[index].name;
  return (name == "stride" || name == "dilation") && call.argument("padding") != nullptr;
}

List alternatives(const Graph& graph, const Call& call, size_t index) {
  const Parameter& parameter = call.op->parameters[index];
  const Argument& argument = call.arguments[index];
  const auto operands = call.operands();
  const auto* list = argument.as<List>();
  const auto* integer =
      (list != nullptr && list->size() == 1 ? list->front() : argument).as<int64_t>();
  if (is_axis(parameter) && integer != nullptr && !operands.empty()) {
    List axes = other_axes(*integer, graph.type(operands[0]).sizes, operands.size() == 1);
    for (auto& axis : axes) axis = list != nullptr ? Argument{List{axis}} : axis;
    return axes;
  }
  if (!values_in(argument).empty() || parameter.default_value == argument) return {};
  if (const auto* flag = argument.as<bool>()) return {{!*flag}};
  List others;
  if (parameter.default_value && parameter.name != "device") {
    others.push_back(*parameter.default_value);
  }
  // An op's backward is told the sizes, which seldom fit a step of 1.
  if (list != nullptr && is_window_step(call, index)) {
    const auto* first = list->empty() ? nullptr : list->front().as<int64_t>();
    for (const int64_t step : first != nullptr && *first > 1 ? Sizes{1, *first + 1} : Sizes{}) {
      const Argument other = integer_list(Sizes(list->size(), step));
      if (std::ranges::count(others, other) == 0) others.push_back(other);
    }
  }
  if (const auto* real = argument.as<double>()) others.push_back({*real + 1.5});
  if (list == nullptr && integer != nullptr) {
    if (const Argument next{*integer + 1}; parameter.default_value != next) others.push_back(next);
    // A larger one alone would hide a threshold.
    if (const Argument half{*integer / 2}; *integer > 3 && parameter.default_value != half) {
      others.push_back(half);
    }
  }
  return others;
}

Question ask_about_body(const Graph& graph, size_t index, size_t argument) {
  const Op& op = *graph.calls[index].op;
  const auto& body = op.parameters[argument].name;
  Graph without = graph;
  without.calls[index].arguments[argument] = {};
  Question question{"argument",
                    fmt::format("{} of {}", body, op.base_name()),
                    "this " + body,
                    {{"none", std::move(without)}}};
  question.call = index;
  question.when = op.base_name() + " has {}";
  question.rank = Rank::argument;
  return question;
}

Argument from_the_end(Argument axes, const Sizes& sizes) {
  walk(axes, [&](Argument& each) {
    auto* axis = each.as<int64_t>();
    if (axis != nullptr && *axis >= 0) *axis -= std::ssize(sizes);
  });
  return axes;
}

/// With one dim of an input a little larger, or all of them.
std::vector<Graph> a_little_larger(const Graph& graph, Toolkit tools) {
  constexpr int64_t kMostGrowth = 4;
  const Axes axes(graph, inputs_to_vary(graph), tools);
  std::vector<Graph> graphs;
  for (int64_t growth = 1; growth <= kMostGrowth; ++growth) {
    Sizes all = axes.present();
    for (size_t axis = 0; axis < axes.count(); ++axis) {
      if (!axes[axis].input) continue;
      all[axis] += growth;
      if (const auto sketch = axes.with(axis, all[axis])) graphs.push_back(sketch->realise());
    }
    if (const auto sketch = axes.at(all)) graphs.push_back(sketch->realise());
  }
  return graphs;
}

/// A tensor can be too small for the op without its flag, as without `ceil_mode`.
Graph with_room_for_flag(const Graph& graph, size_t index, size_t i, Experiment& experiment) {
  constexpr int kMostTried = 6;
  const auto has_room = [&](Graph other) {
    bool* flag = other.calls.at(index).arguments.at(i).as<bool>();
    if (flag == nullptr) return true;
    *flag = !*flag;
    return validated(other, experiment.tools().evaluator).has_value();
  };
  if (graph.calls[index].arguments[i].as<bool>() == nullptr || has_room(graph)) return graph;
  int tried = 0;
  for (const Graph& larger : a_little_larger(graph, experiment.tools())) {
    if (larger.calls.size() != graph.calls.size() || !has_room(larger)) continue;
    const Trial trial = experiment.run({{"larger", larger}}).at(0);
    if (trial.result == Trial::Result::fails) return trial.variation->graph.value();
    if (++tried == kMostTried) break;
  }
  return graph;
}

Question ask_about_argument(Graph graph, size_t index, size_t i, const std::string& name,
                            const UsersCall& users_call) {
  Call& call = graph.calls[index];
  const Parameter& parameter = call.op->parameters[i];
  Argument& argument = call.arguments[i];
  std::optional<Argument> users;
  if (const Argument* known = users_call.argument_of(call, i)) users = *known;
  if (users && !values_in(*users).empty()) users.reset();
  // Dims have been dropped, mostly from the front.
  if (users && is_axis(parameter) && users != argument && !call.operands().empty()) {
    const UsersTensor* tensor = users_call.operand_of(call, call.operands()[0]);
    argument = from_the_end(argument, graph.type(call.operands()[0]).sizes);
    if (tensor != nullptr) users = from_the_end(*users, tensor->type.sizes);
  }
  const auto spelled = [&](const Argument& value) {
    const auto text = python_argument(value, {});
    return is_axis(parameter) ? "axis " + text : parameter.name + "=" + text;
  };
  List others = alternatives(graph, call, i);
  if (others.empty()) return {};
  Question question{"argument", fmt::format("{} of {}", parameter.name, name), spelled(argument)};
  question.call = index;
  question.when = name + " has {}";
  question.users.clear();
  if (users) question.users = {spelled(*users)};
  if (users && users != argument && std::ranges::count(others, *users) == 0) {
    others.push_back(*users);
  }
  const bool is_number =
      !parameter.default_value && argument.as<bool>() == nullptr && !is_window_step(call, i);
  question.rank = is_number && !is_axis(parameter) ? Rank::number : Rank::argument;
  if (is_axis(parameter)) {
    // Another axis for a view only hands the ops after it another tensor.
    question.when = makes_view(graph, call) ? "" : name + " is over {}";
    question.unless = name + " is not over {}";
  } else if (!is_number && !is_window_step(call, i)) {
    question.unless = name + " does not have {}";
  }
  for (const auto& other : others) {
    argument = other;
    question.variations.push_back({spelled(other), graph});
  }
  return question;
}

/// Among equal elements, a wrong one can be right by chance, as 2 * 2 is 2 + 2.
Graph with_distinct_elements(const Graph& graph, Experiment& experiment) {
  Graph varied = graph;
  bool has_changed = false;
  for (Base& base : varied.bases) {
    if (base.fill != Fill{.low = 1} || !dtype_named(base.dtype).is_inexact()) continue;
    base.fill = {.kind = Fill::Kind::randn};
    has_changed = true;
  }
  if (!has_changed) return graph;
  const Trial trial = experiment.run({{"random values", varied}}).at(0);
  return trial.result == Trial::Result::fails ? trial.variation->graph.value() : graph;
}

}  // namespace

std::vector<Condition> explain_arguments(const Graph& reduced, Experiment& experiment) {
  if (reduced.op_count() > kMostOpsVaried) return {};
  const Graph graph = with_distinct_elements(reduced, experiment);
  const Names names = name_values(graph);
  std::vector<Question> questions;
  for (size_t index = graph.first_op(); index < graph.calls.size(); ++index) {
    const Call& call = graph.calls[index];
    // A result is named after its op, with a number where the op repeats.
    const auto name = call.defined().empty() || !call.written().empty() || call.op->is_kept()
                          ? call.op->base_name()
                          : names.at(call.defined()[0]);
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      const Parameter& parameter = call.op->parameters[i];
      if (!call.bodies.empty() && parameter.optional && !call.arguments[i].is_none()) {
        questions.push_back(ask_about_body(graph, index, i));
        continue;
      }
      // The lengths of a mask, say, only follow the tensors.
      if (!call.bodies.empty() && !parameter.keyword_only) continue;
      const Graph roomy = with_room_for_flag(graph, index, i, experiment);
      questions.push_back(ask_about_argument(roomy, index, i, name, experiment.users()));
    }
  }
  return answer(questions, experiment);
}

}  // namespace torch_reduce
