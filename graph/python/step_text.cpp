#include "graph/python/step_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/dtype.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

std::vector<std::string> names_of(const std::vector<ValueId>& values, const Names& names,
                                  const char* pattern = "{}") {
  std::vector<std::string> spelled;
  spelled.reserve(values.size());
  for (const ValueId value : values) {
    spelled.push_back(fmt::format(fmt::runtime(pattern), names.at(value)));
  }
  return spelled;
}

std::vector<ValueId> inputs_among(const Graph& graph, const std::set<ValueId>& values) {
  auto inputs = graph.inputs();
  std::erase_if(inputs, [&](ValueId input) { return !values.contains(input); });
  return inputs;
}

std::string resized(std::string tensor, size_t dim, int64_t from, int64_t to) {
  const int64_t copies = (to + from - 1) / from;
  if (copies > 1) tensor = fmt::format("torch.cat([{}] * {}, {})", tensor, copies, dim);
  if (copies * from == to) return tensor;
  return dim == 0 ? fmt::format("{}[:{}]", tensor, to)
                  : fmt::format("{}.narrow({}, 0, {})", tensor, dim, to);
}

/// Other values, without a random draw, which would differ between dtypes.
std::string earlier_input(const TensorType& type, std::string tensor, const Step& step) {
  for (size_t dim = 0; dim < type.sizes.size(); ++dim) {
    const auto size = step.sizes.find(type.sizes[dim]);
    if (size != step.sizes.end()) tensor = resized(tensor, dim, size->first, size->second);
  }
  return tensor + (dtype_named(type.dtype).is_inexact() ? " + 1" : ".clone()");
}

std::string output_at(const Graph& graph, const std::string& result, size_t position) {
  return graph.outputs.size() == 1 ? result : fmt::format("{}[{}]", result, position);
}

std::string backward_statement(const Graph& graph, const Names& names, const std::string& result) {
  std::vector<std::string> sums;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    if (graph.type(graph.outputs[i]).requires_grad) {
      sums.push_back(output_at(graph, result, i) + ".sum()");
    }
  }
  if (sums.empty()) return "";
  const auto loss = join(sums, " + ");
  if (graph.steps.accumulates) {
    return fmt::format("{}.backward()\n", sums.size() == 1 ? loss : "(" + loss + ")");
  }
  return fmt::format("torch.autograd.grad({}, [{}], allow_unused=True)\n", loss,
                     join(names_of(inputs_among(graph, graph.differentiable), names), ", "));
}

/// The statements that use a call's result, which they spell as `result`.
std::string uses_of(const std::string& result, const Graph& graph, const Step& step,
                    const Names& names) {
  std::string text = step.runs_backward ? backward_statement(graph, names, result) : "";
  for (const ValueId input : graph.inputs()) {
    if (!graph.steps.fed.contains(input)) continue;
    const auto output = std::ranges::find(graph.outputs, graph.steps.fed.at(input));
    if (output == graph.outputs.end()) continue;
    const bool is_spent = step.runs_backward && graph.type(*output).requires_grad;
    text += fmt::format("{} = {}{}\n", names.at(input),
                        output_at(graph, result, output - graph.outputs.begin()),
                        is_spent ? ".detach().requires_grad_()" : "");
  }
  return step.is_kept ? text + "kept = " + result + "\n" : text;
}

std::string earlier_call(const Graph& graph, const Step& step, const Names& names) {
  std::string text;
  std::vector<std::string> arguments;
  for (const ValueId input : graph.inputs()) {
    std::string argument = names.at(input);
    if (graph.steps.is_new(input)) {
      argument = earlier_input(graph.type(input), argument, step);
      const auto variable = "earlier_" + names.at(input);
      if (const auto marks = marking_statements(graph, input, variable); !marks.empty()) {
        text += fmt::format("{} = {}\n{}", variable, argument, marks);
        argument = variable;
      }
    }
    arguments.push_back(argument);
  }
  const auto call = fmt::format("function({})", join(arguments, ", "));
  const auto uses = uses_of("outputs", graph, step, names);
  if (uses.empty()) {
    text += call;
  } else if (uses.find("outputs") == uses.rfind("outputs")) {
    text += uses_of(call, graph, step, names);
  } else {
    text += fmt::format("outputs = {}\n{}", call, uses);
  }
  if (step.times == 1) return indent(text, 0);
  return fmt::format("for _ in range({}):\n{}", step.times, indent(text, 4));
}

}  // namespace

std::string steps_function(const Graph& graph, const Names& names) {
  const Steps& steps = graph.steps;
  if (!steps.exist()) return "";
  auto parameters = names_of(graph.inputs(), names);
  const auto arguments = join(parameters, ", ");
  std::string text;
  if (const auto made = names_of(inputs_among(graph, steps.made), names); !made.empty()) {
    text += fmt::format("{} = function({}, is_first=True)\n", join(made, ", "), arguments);
  }
  for (const Step& step : steps.earlier) text += earlier_call(graph, step, names);
  for (const ValueId input : inputs_among(graph, steps.changed)) {
    text += fmt::format(
        "{}.detach().{}\n", names.at(input),
        dtype_named(graph.type(input).dtype).is_inexact() ? "mul_(0.5)" : "bitwise_xor_(True)");
  }
  if (std::ranges::any_of(steps.earlier, &Step::is_kept)) {
    text += fmt::format("function({})\nreturn kept\n", arguments);
  } else {
    text += fmt::format("return function({})\n", arguments);
  }
  parameters.insert(parameters.begin(), "function");
  return fmt::format("def steps({}):\n{}", join(parameters, ", "), indent(text, 4));
}

std::string first_graph(const Graph& graph, const Names& names) {
  const auto clones = names_of(inputs_among(graph, graph.steps.made), names, "{}.clone()");
  return clones.empty() ? "" : fmt::format("if is_first:\n    return {}\n", join(clones, ", "));
}

// Unlike `mark_dynamic`, this spelling lets an edit make a size constant.
std::string marking_statements(const Graph& graph, ValueId input, const std::string& variable) {
  const auto marks = std::ranges::find(graph.settings, Setting::Scope::marks, &Setting::scope);
  if (marks == graph.settings.end()) return "";
  auto dims = Json::parse(marks->python).get<std::map<ValueId, std::vector<size_t>>>();
  const Sizes& sizes = graph.type(input).sizes;
  std::string text;
  for (const size_t dim : dims[input]) {
    if (dim >= sizes.size() || sizes[dim] < 2) continue;
    text += fmt::format("torch._dynamo.maybe_mark_dynamic({}, {})\n", variable, dim);
  }
  return text;
}

}  // namespace torch_reduce
