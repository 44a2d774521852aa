#include <fmt/format.h>

#include <algorithm>

#include "graph/python/literal.h"
#include "graph/python/names.h"
#include "minifier/editing/rewrite.h"
#include "minifier/explain/factors.h"

namespace torch_reduce {
namespace {

// Each question costs compiles of the whole graph.
constexpr int64_t kMostOpsVaried = 12;

List other_axes(int64_t axis, int64_t rank) {
  List others;
  for (int64_t other = 0; other < rank; ++other) {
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

List alternatives(const Graph& graph, const Call& call, size_t index) {
  const Parameter& parameter = call.op->parameters[index];
  const Argument& argument = call.arguments[index];
  const auto operands = call.operands();
  const auto* list = argument.as<List>();
  const auto* integer =
      (list != nullptr && list->size() == 1 ? list->front() : argument).as<int64_t>();
  if (is_axis(parameter) && integer != nullptr && !operands.empty()) {
    List axes = other_axes(*integer, std::ssize(graph.type(operands[0]).sizes));
    for (auto& axis : axes) axis = list != nullptr ? Argument{List{axis}} : axis;
    return axes;
  }
  if (!values_in(argument).empty() || parameter.default_value == argument) return {};
  if (const auto* flag = argument.as<bool>()) return {{!*flag}};
  List others;
  if (parameter.default_value && parameter.name != "device") {
    others.push_back(*parameter.default_value);
  }
  if (const auto* real = argument.as<double>()) others.push_back({*real + 1.5});
  if (list == nullptr && integer != nullptr) {
    others.push_back({*integer + 1});
    // A larger one alone would hide a threshold.
    if (const Argument half{*integer / 2}; *integer > 1 && parameter.default_value != half) {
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
  return question;
}

}  // namespace

std::vector<Condition> explain_arguments(const Graph& graph, Experiment& experiment) {
  if (graph.op_count() > kMostOpsVaried) return {};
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
      const auto spelled = [&](const Argument& argument) {
        const auto text = python_argument(argument, {});
        return is_axis(parameter) ? "axis " + text : parameter.name + "=" + text;
      };
      const List others = alternatives(graph, call, i);
      if (others.empty()) continue;
      Question question{"argument",
                        fmt::format("{} of {}", parameter.name, name),
                        spelled(call.arguments[i]),
                        {}};
      question.call = index;
      question.when = name + " has {}";
      if (is_axis(parameter)) {
        // Another axis for a view only hands the ops after it another tensor.
        question.when = makes_view(graph, call) ? "" : name + " is over {}";
        question.unless = name + " is not over {}";
      }
      for (const auto& other : others) {
        Graph changed = graph;
        changed.calls[index].arguments[i] = other;
        question.variations.push_back({spelled(other), std::move(changed)});
      }
      questions.push_back(std::move(question));
    }
  }
  return answer(questions, experiment);
}

}  // namespace torch_reduce
