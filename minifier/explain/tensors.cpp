#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "graph/python/names.h"
#include "graph/views.h"
#include "minifier/editing/rewrite.h"
#include "minifier/explain/factors.h"

namespace torch_reduce {
namespace {

constexpr int64_t kLargestOffsetTried = 1 << 22;

void ask_about_layout(const Graph& graph, ValueId input, const std::string& name,
                      Experiment& experiment, std::vector<Question>& questions) {
  const Toolkit tools = experiment.tools();
  const auto users = experiment.users().tensors_for(graph, input);
  const auto ask = [&](Question question, const auto& spelled) {
    question.rank = Rank::layout;
    question.users.clear();
    for (const UsersTensor& tensor : users) question.users.push_back(spelled(tensor.type));
    questions.push_back(std::move(question));
  };
  const TensorType& type = graph.type(input);
  const Sizes contiguous = contiguous_strides(type.sizes);
  const auto laid_out = [&](std::string change, const Sizes& strides, int64_t offset) {
    return Variation{std::move(change), with_layout(graph, input, strides, offset, tools)};
  };
  const auto layout_of = [](const TensorType& tensor) -> std::string {
    return has_strides(tensor, contiguous_strides(tensor.sizes)) ? "a contiguous tensor"
                                                                 : "a strided view";
  };
  Question layout{"layout", "the layout of " + name, layout_of(type)};
  layout.when.clear();
  if (!has_strides(type, contiguous)) {
    layout.variations = {laid_out("a contiguous tensor", contiguous, type.offset)};
    layout.when = name + " is not contiguous";
  } else if (type.elements() > 1) {
    Sizes spaced = contiguous;
    for (int64_t& stride : spaced) stride *= 2;
    layout.variations = {laid_out("a strided view", spaced, type.offset)};
  }
  ask(layout, layout_of);
  Question offsets{
      "layout", "the storage offset of " + name, fmt::format("offset {}", type.offset), {}};
  offsets.when = type.offset == 0 ? "" : name + " has storage {}";
  offsets.unless = name + " does not have storage {}";
  std::set<int64_t> tried = {1};
  if (type.offset != 0) tried = {0, 1, 2, 4, 16};
  for (const UsersTensor& tensor : users) {
    if (tensor.type.offset <= kLargestOffsetTried) tried.insert(tensor.type.offset);
  }
  for (const int64_t offset : tried) {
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
    offsets.rank = Rank::layout;
    // A view that the user's function took may have become an input.
    if (users.empty() || !users[0].is_shared_input) offsets.users.clear();
    questions.push_back(std::move(offsets));
    return;
  }
  ask(offsets, [](const TensorType& tensor) { return fmt::format("offset {}", tensor.offset); });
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
std::optional<std::pair<double, double>> threshold_of(const Graph& graph, const Base& base,
                                                      Experiment& experiment,
                                                      std::vector<Trial>& trials) {
  constexpr int kSteps = 10;
  if (base.fill.kind != Fill::Kind::constant || !dtype_named(base.dtype).is_inexact() ||
      std::abs(base.fill.low) <= 1 || trials.front().result != Trial::Result::passes) {
    return std::nullopt;
  }
  double passing = 1;
  double failing = base.fill.low;
  for (int step = 0; step < kSteps; ++step) {
    const double middle = with_digits((passing + failing) / 2, 3);
    if (middle == passing || middle == failing) break;
    const Fill fill{.low = middle};
    trials.push_back(experiment.run({{describe(fill), filled(graph, base.id, fill)}})[0]);
    const auto result = trials.back().result;
    if (result != Trial::Result::fails && result != Trial::Result::passes) return std::nullopt;
    (result == Trial::Result::fails ? failing : passing) = middle;
  }
  return std::pair{passing, failing};
}

/// What is special about the failing values, if the user's have it too.
std::string special_values(const Graph& graph, ValueId input, Experiment& experiment,
                           std::vector<Trial>& trials) {
  const auto users = experiment.users().tensors_for(graph, input);
  const auto all_have = [&](const auto& property) {
    return !users.empty() && std::ranges::all_of(users, [&](const UsersTensor& tensor) {
      return tensor.range && std::invoke(property, *tensor.range);
    });
  };
  if (const auto found = threshold_of(graph, graph.base_of(input), experiment, trials)) {
    const auto [passing, failing] = *found;
    const bool rises = failing > passing;
    if (all_have([&](const Range& x) { return rises ? x.most >= failing : x.least <= failing; })) {
      return fmt::format("values {} {:g}", rises ? "above" : "below", passing);
    }
  }
  const auto own = range_of(graph, {input, graph.first_op()}, experiment.tools());
  if (!own) return "";
  if (own->has_nan) return all_have(&Range::has_nan) ? "NaN" : "";
  if (own->has_infinity) return all_have(&Range::has_infinity) ? "an infinity" : "";
  return own->peak() == 0 && all_have(&Range::has_zero) ? "zeros" : "";
}

/// The reproducer's values are not the user's, so only what passes is stated.
std::optional<Condition> explain_values(const Graph& graph, ValueId input, Condition condition,
                                        const std::string& name, Experiment& experiment) {
  if (!condition.matters) return condition;
  const auto passing = changes_with(condition.trials, Trial::Result::passes);
  const auto failing = changes_with(condition.trials, Trial::Result::fails);
  // A constant hides most faults, so only random values that pass are evidence.
  if (std::ranges::count(passing, "random") == 0) {
    if (std::ranges::count(failing, "random") == 0) return std::nullopt;
    return Condition{"value", condition.subject,
                     condition.subject + " does not matter: it also fails with random", false,
                     condition.trials};
  }
  const auto special = special_values(graph, input, experiment, condition.trials);
  condition.when = special.empty() ? "" : name + " holds " + special;
  condition.rank = special.empty() ? Rank::none : Rank::value;
  condition.text = fmt::format(
      "{}; it passes with {}",
      special.empty() ? "the values of " + name + " matter" : "fails when " + condition.when,
      in_words(passing, "or"));
  return condition;
}

}  // namespace

std::vector<Condition> explain_tensors(const Graph& graph, Experiment& experiment) {
  const Names names = name_values(graph);
  std::vector<Question> questions;
  std::set<std::string> dtypes;
  std::map<std::string, ValueId> inputs;
  for (const ValueId input : inputs_to_vary(graph)) {
    const Base& base = graph.base_of(input);
    ask_about_layout(graph, input, names.at(input), experiment, questions);
    if (dtypes.insert(base.dtype).second) {
      questions.push_back(ask_about_dtype(graph, base.dtype, experiment.tools().store));
      auto& users = questions.back().users = {};
      for (const UsersTensor& tensor : experiment.users().tensors_for(graph, input)) {
        users.push_back(tensor.type.dtype);
      }
    }
    if (needs_distinct_elements(graph)) continue;
    questions.push_back(ask_about_values(graph, base, names.at(input)));
    inputs[questions.back().subject] = input;
  }
  std::vector<Condition> conditions;
  for (std::optional<Condition> condition : answer(questions, experiment)) {
    if (const auto input = inputs.find(condition->subject); input != inputs.end()) {
      condition =
          explain_values(graph, input->second, *condition, names.at(input->second), experiment);
    }
    if (condition) conditions.push_back(std::move(*condition));
  }
  return conditions;
}

}  // namespace torch_reduce
