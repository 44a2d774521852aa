#include "minifier/size_order.h"

#include <algorithm>

#include "graph/python/literal.h"
#include "graph/python/printer.h"

namespace torch_reduce {
namespace {

int64_t dtype_cost(const std::string& dtype) {
  if (dtype == "float32") return 0;
  return dtype == "int64" ? 1 : 2;
}

int64_t value_cost(const Base& base, const Store& store) {
  constexpr int64_t kLiteral = 10;
  constexpr int64_t kDataFile = 100'000;
  switch (base.fill.kind) {
    case Fill::Kind::constant:
      if (base.fill.low == 1) return 0;
      return base.fill.low == 0 ? 1 : 2;
    case Fill::Kind::arange:
      return 3;
    case Fill::Kind::randn:
    case Fill::Kind::randint:
      return 4;
    case Fill::Kind::stored:
      break;
  }
  if (needs_data_file(base)) return kDataFile;
  return kLiteral + std::ssize(python_elements(store.read(base)));
}

void add_arguments(const Call& call, GraphSize& size) {
  constexpr int64_t kLargestCounted = int64_t{1} << 40;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const Parameter& parameter = call.op->parameters[i];
    const Argument& argument = call.arguments[i];
    size.arguments += parameter.default_value == argument || argument.is_none() ? 0 : 1;
    walk(argument, [&](const Argument& part) {
      if (const auto* integer = part.as<int64_t>()) {
        size.magnitudes += std::abs(std::clamp(*integer, -kLargestCounted, kLargestCounted));
      }
      size.effects += part.as<SizeExpression>() != nullptr ? 1 : 0;
    });
  }
}

void add_bodies(const Call& call, bool is_printed, GraphSize& size) {
  size.kept += (call.op->is_kept() ? 1 : 0) + std::ssize(call.bodies);
  for (const Body& body : call.bodies) {
    const bool prints = is_printed && !body.is_plain_equivalent();
    for (const Call& inner : body.graph.calls) {
      add_bodies(inner, prints, size);
      if (!prints) continue;
      ++size.body_ops;
      add_arguments(inner, size);
      size.exact_spellings += inner.readable ? 0 : 1;
    }
  }
}

void add_steps(const Graph& graph, GraphSize& size) {
  const Steps& steps = graph.steps;
  if (!steps.exist()) return;
  size.effects += std::ssize(graph.inputs()) - std::ssize(steps.lasting) +
                  std::ssize(steps.changed) + std::ssize(steps.fed) + int{steps.accumulates};
  size.earlier_calls += steps.made.empty() ? 0 : 1;
  for (const Step& step : steps.earlier) {
    size.earlier_calls += step.times;
    size.effects += std::ssize(step.sizes) + int{step.runs_backward} + int{step.is_kept};
    for (const auto& [last, earlier] : step.sizes) size.magnitudes += earlier;
  }
}

}  // namespace

GraphSize size_of(const Graph& graph, const Store& store) {
  const auto inputs = graph.inputs();
  GraphSize size{.ops = graph.op_count(),
                 .layouts = std::ssize(inputs) - std::ssize(graph.bases),
                 .tensors = std::ssize(inputs) + std::ssize(graph.outputs),
                 .effects = std::ssize(graph.differentiable),
                 .arguments = std::ssize(graph.settings)};
  for (const ValueId input : inputs) {
    size.elements += graph.type(input).elements();
    size.storage += graph.type(input).storage_elements;
  }
  for (const auto& base : graph.bases) size.values += value_cost(base, store);
  for (const auto& [value, type] : graph.types) {
    size.dimensions += std::ssize(type.sizes);
    size.dtypes += dtype_cost(type.dtype);
  }
  for (const auto& call : graph.calls) {
    add_arguments(call, size);
    add_bodies(call, /*is_printed=*/true, size);
    if (call.makes_input) {
      size.layouts += call.op->base_name() == "as_strided" ? 4 : 1;
      continue;
    }
    for (const ValueId result : call.defined()) {
      size.inner_elements += graph.type(result).elements();
    }
    // What is written stands for an output, so that returning a value is simpler than writing it.
    size.tensors += std::ssize(call.operands()) + std::ssize(call.written());
    size.effects += std::ssize(call.written()) + (call.context == Context{} ? 0 : 1);
    size.exact_spellings += call.readable ? 0 : 1;
  }
  add_steps(graph, size);
  return size;
}

}  // namespace torch_reduce
