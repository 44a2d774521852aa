#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "graph/python/names.h"
#include "graph/views.h"
#include "minifier/editing/rewrite.h"
#include "minifier/explain/factors.h"

namespace torch_reduce {
namespace {

void ask_about_layout(const Graph& graph, ValueId input, const std::string& name, Toolkit tools,
                      std::vector<Question>& questions) {
  const TensorType& type = graph.type(input);
  const Sizes contiguous = contiguous_strides(type.sizes);
  const auto laid_out = [&](std::string change, const Sizes& strides, int64_t offset) {
    return Variation{std::move(change), with_layout(graph, input, strides, offset, tools)};
  };
  if (!has_strides(type, contiguous)) {
    questions.push_back(
        {"layout",
         "the layout of " + name,
         fmt::format("strides [{}], which are not contiguous", fmt::join(type.strides, ", ")),
         {laid_out("contiguous", contiguous, type.offset)}});
    questions.back().when = name + " is not contiguous";
  } else if (type.elements() > 1) {
    Sizes spaced = contiguous;
    for (int64_t& stride : spaced) stride *= 2;
    questions.push_back({"layout",
                         "the layout of " + name,
                         "a contiguous tensor",
                         {laid_out("a strided view", spaced, type.offset)}});
    questions.back().when.clear();
  }
  Question offsets{
      "layout", "the storage offset of " + name, fmt::format("offset {}", type.offset), {}};
  offsets.when = type.offset == 0 ? "" : name + " has storage {}";
  for (const int64_t offset : type.offset == 0 ? Sizes{1} : Sizes{0, 1, 2, 4, 16}) {
    if (offset == type.offset) continue;
    offsets.variations.push_back(laid_out(fmt::format("offset {}", offset), type.strides, offset));
  }
  // Giving one of several views its own memory changes two things at once.
  const bool shares = std::ranges::any_of(graph.inputs(), [&](ValueId other) {
    return other != input && graph.type(other).storage == type.storage;
  });
  if (shares) {
    offsets = {"layout",
               "the memory of " + name,
               "memory shared with another input",
               {laid_out("a copy", type.strides, type.offset)}};
    offsets.when = name + " shares memory with another input";
  }
  questions.push_back(std::move(offsets));
}

Question ask_about_dtype(const Graph& graph, const std::string& dtype, const Store& store) {
  using Dtypes = std::vector<std::string>;
  const auto others = dtype_named(dtype).is_inexact()
                          ? Dtypes{"float32", "float64", "float16", "bfloat16"}
                          : Dtypes{"int64", "int32", "int16", "int8", "uint8", "float32"};
  Question question{"dtype", "the dtype", dtype, {}};
  for (const auto& other : others) {
    if (other == dtype) continue;
    Graph cast = graph;
    replace_dtype(cast, dtype, other, store);
    question.variations.push_back({other, std::move(cast)});
  }
  return question;
}

std::string describe(const Fill& fill) {
  if (fill.kind == Fill::Kind::stored) return "the reproducer's own";
  if (fill.kind == Fill::Kind::arange) return "arange";
  return fill.kind == Fill::Kind::constant ? fmt::format("all {:g}", fill.low) : "random";
}

Graph filled(Graph graph, ValueId base, const Fill& fill) {
  std::ranges::find(graph.bases, base, &Base::id)->fill = fill;
  return graph;
}

Question ask_about_values(const Graph& graph, const Base& base, const std::string& name) {
  Question question{"value", "the value of " + name, describe(base.fill), {}};
  question.when = base.fill.kind == Fill::Kind::constant ? name + " is {}" : "";
  const bool is_inexact = dtype_named(base.dtype).is_inexact();
  for (const Fill& fill :
       {Fill{.low = 1}, Fill{.low = 0},
        is_inexact ? Fill{Fill::Kind::randn} : Fill{Fill::Kind::randint, 0, 2}}) {
    if (fill == base.fill) continue;
    question.variations.push_back({describe(fill), filled(graph, base.id, fill)});
  }
  return question;
}

/// Where a constant fails and 1 passes, bisects between them. No step needs a compile.
void add_threshold(const Graph& graph, const Base& base, Experiment& experiment,
                   Condition& condition) {
  constexpr int kSteps = 10;
  if (base.fill.kind != Fill::Kind::constant || !dtype_named(base.dtype).is_inexact() ||
      condition.trials.front().change != "all 1" || base.fill.low == 0 ||
      condition.trials.front().result != Trial::Result::passes) {
    return;
  }
  double passing = 1;
  double failing = base.fill.low;
  for (int step = 0; step < kSteps; ++step) {
    const double middle = with_digits((passing + failing) / 2, 3);
    if (middle == passing || middle == failing) break;
    const Fill fill{.low = middle};
    condition.trials.push_back(experiment.run({{describe(fill), filled(graph, base.id, fill)}})[0]);
    const auto result = condition.trials.back().result;
    if (result != Trial::Result::fails && result != Trial::Result::passes) return;
    (result == Trial::Result::fails ? failing : passing) = middle;
  }
  condition.text += fmt::format("; {:g} passes and {:g} fails", passing, failing);
}

}  // namespace

std::vector<Condition> explain_tensors(const Graph& graph, Experiment& experiment) {
  const Names names = name_values(graph);
  std::vector<Question> questions;
  std::set<std::string> dtypes;
  std::map<std::string, const Base*> bases;
  for (const ValueId input : inputs_to_vary(graph)) {
    const Base& base = graph.base_of(input);
    ask_about_layout(graph, input, names.at(input), experiment.tools(), questions);
    if (dtypes.insert(base.dtype).second) {
      questions.push_back(ask_about_dtype(graph, base.dtype, experiment.tools().store));
    }
    if (needs_distinct_elements(graph)) continue;
    questions.push_back(ask_about_values(graph, base, names.at(input)));
    bases[questions.back().subject] = &base;
  }
  auto conditions = answer(questions, experiment);
  for (auto& condition : conditions) {
    if (condition.factor == "value") {
      add_threshold(graph, *bases.at(condition.subject), experiment, condition);
    }
  }
  return conditions;
}

}  // namespace torch_reduce
