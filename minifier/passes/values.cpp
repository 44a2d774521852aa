// Replaces recorded elements by ones that a line of code can make, or by shorter literals.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "graph/python/printer.h"
#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {
namespace {

constexpr int64_t kMostElementsTriedAlone = 16;

struct Choice {
  std::string name;
  Fill fill;
};

Fill random_fill(const Base& base) {
  if (dtype_named(base.dtype).is_inexact()) return {.kind = Fill::Kind::randn};
  return {.kind = Fill::Kind::randint, .high = base.dtype == "bool" ? 2.0 : 10.0};
}

std::vector<Choice> fills_for(const Base& base, const Store& store, bool distinct) {
  const Choice counting{"arange", {.kind = Fill::Kind::arange}};
  const Choice random{"random", random_fill(base)};
  if (distinct && element_count(base.sizes) > 1) {
    if (dtype_named(base.dtype).is_inexact()) return {counting, random};
    return {counting};
  }
  std::vector<Choice> choices = {{"ones", {.low = 1}}, {"zeros", {.low = 0}}, counting, random};
  if (base.fill.kind != Fill::Kind::stored || !dtype_named(base.dtype).is_real()) return choices;
  auto numbers = store.read(base).numbers();
  std::erase_if(numbers, [](long double number) { return !std::isfinite(number); });
  if (numbers.empty()) return choices;
  const auto [least, most] = std::ranges::minmax(numbers);
  for (const auto extreme : {most, least}) {
    for (const int digits : {1, 3}) {
      const double constant = with_digits(static_cast<double>(extreme), digits);
      choices.push_back({fmt::to_string(constant), {.low = constant}});
    }
  }
  if (dtype_named(base.dtype).is_integer() && std::max(-least, most) < 0x1p52) {
    choices.push_back(
        {"in range",
         {Fill::Kind::randint, static_cast<double>(least), static_cast<double>(most + 1)}});
  }
  return choices;
}

void add_shorter_literals(const PassContext& context, size_t index, Edits& edits) {
  const Base& base = context.test_case.bases[index];
  const auto add = [&](const std::string& name, std::function<void(TensorData&)> change) {
    edits.push_back(edit_in_place(
        context.test_case, fmt::format("%{} {}", base.id, name),
        [&store = context.tools.store, index, change = std::move(change)](Graph& edited) {
          TensorData data = store.read(edited.bases[index]);
          change(data);
          edited.bases[index].fill = store.fill_with(data);
        }));
  };
  for (const int digits : {1, 2, 3, 5}) {
    add(fmt::format("to {} digits", digits), [digits](TensorData& data) {
      for (int64_t i = 0; i < data.size(); ++i) {
        data.set(i, with_digits(static_cast<double>(data.get(i)), digits));
      }
    });
  }
  const int64_t count = element_count(base.sizes);
  for (int64_t i = 0; i < count && count <= kMostElementsTriedAlone; ++i) {
    add(fmt::format("element {} to 1", i), [i](TensorData& data) { data.set(i, 1); });
  }
}

}  // namespace

Edits large_values(const PassContext& context) {
  // Each later check would otherwise read, copy and convert that many.
  constexpr int64_t kLeastElements = 1'000'000;
  Edits edits;
  for (size_t i = 0; i < context.test_case.bases.size(); ++i) {
    const Base& base = context.test_case.bases[i];
    if (base.fill.kind != Fill::Kind::stored || !dtype_named(base.dtype).is_inexact() ||
        element_count(base.sizes) < kLeastElements) {
      continue;
    }
    edits.push_back(edit_in_place(
        context.test_case, fmt::format("%{} to random", base.id),
        [i, fill = random_fill(base)](Graph& edited) { edited.bases[i].fill = fill; }));
  }
  return edits;
}

Edits values(const PassContext& context) {
  const Graph& graph = context.test_case;
  const bool distinct = needs_distinct_elements(graph);
  Edits edits;
  if (!distinct) {
    edits.push_back(edit_in_place(graph, "all ones", [](Graph& edited) {
      for (auto& base : edited.bases) base.fill = {.low = 1};
    }));
  }
  for (size_t i = 0; i < graph.bases.size(); ++i) {
    const Base& base = graph.bases[i];
    for (const auto& choice : fills_for(base, context.tools.store, distinct)) {
      edits.push_back(
          edit_in_place(graph, fmt::format("%{} to {}", base.id, choice.name),
                        [i, fill = choice.fill](Graph& edited) { edited.bases[i].fill = fill; }));
    }
    if (base.fill.kind == Fill::Kind::stored && !needs_data_file(base) && !distinct) {
      add_shorter_literals(context, i, edits);
    }
  }
  return edits;
}

}  // namespace torch_reduce::passes
