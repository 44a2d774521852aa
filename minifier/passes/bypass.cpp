// Takes calls out of the middle, and connects what follows to what came before.

#include <fmt/format.h>

#include <algorithm>

#include "minifier/editing/rewrite.h"
#include "minifier/editing/selection.h"
#include "minifier/passes/passes.h"
#include "minifier/shapes/sketch.h"

namespace torch_reduce::passes {
namespace {

using Replacements = std::map<ValueId, ValueId>;

/// For each result of the calls, the value from before them that it most plainly continues.
Replacements upstream_values(const Graph& graph, size_t from, size_t to) {
  const auto producers = graph.producers();
  Replacements upstream;
  for (size_t i = from; i < to; ++i) {
    auto sources = graph.calls[i].operands();
    for (ValueId& source : sources) {
      if (upstream.contains(source)) source = upstream[source];
    }
    std::erase_if(sources, [&](ValueId source) {
      return producers.contains(source) && producers.at(source) >= from;
    });
    if (sources.empty()) continue;
    for (const ValueId result : graph.calls[i].defined()) {
      upstream[result] = std::ranges::max(sources, {}, [&](ValueId source) {
        const bool is_computed =
            producers.contains(source) && producers.at(source) >= graph.first_op();
        return std::tuple{is_computed, graph.type(source).dtype == graph.type(result).dtype,
                          graph.type(source).sizes == graph.type(result).sizes};
      });
    }
  }
  return upstream;
}

std::optional<Graph> reconnect(const PassContext& context, size_t from, size_t to,
                               const Replacements& replacements) {
  const Graph& graph = context.test_case;
  Graph rewired = graph;
  std::optional<std::pair<int64_t, int64_t>> resized;
  for (size_t i = to; i < graph.calls.size(); ++i) {
    for (const ValueId operand : graph.calls[i].operands()) {
      const auto found = replacements.find(operand);
      if (found == replacements.end()) continue;
      replace_operand(rewired.calls[i], operand, found->second);
      const Sizes& was = graph.type(operand).sizes;
      const Sizes& is = graph.type(found->second).sizes;
      const auto [old_size, new_size] =
          std::mismatch(was.rbegin(), was.rend(), is.rbegin(), is.rend());
      if (old_size != was.rend() && new_size != is.rend()) resized = {*old_size, *new_size};
    }
  }
  for (ValueId& output : rewired.outputs) {
    if (replacements.contains(output)) output = replacements.at(output);
  }
  // A call without operands has nothing to connect to, and goes only if it is now dead.
  for (size_t i = to; i-- > from;) {
    const auto defined = graph.calls[i].defined();
    if (defined.empty() || replacements.contains(defined[0])) {
      rewired.calls.erase(rewired.calls.begin() + ptrdiff_t(i));
    }
  }
  if (!resized) return rewired;
  if (auto valid = validated(rewired, context.tools.evaluator)) return valid;
  return Sketch::refit(rewired, resized->first, resized->second, context.tools);
}

}  // namespace

Edits bypass(const PassContext& context) {
  const Graph& graph = context.test_case;
  const size_t first = graph.first_op();
  const size_t end = graph.calls.size();
  Edits edits;
  const auto add_range = [&](size_t from, size_t to) {
    const auto label =
        fmt::format("bypass {} to {}", label_of(graph.calls[from]), label_of(graph.calls[to - 1]));
    edits.push_back({label, [&context, from, to] {
                       return reconnect(context, from, to,
                                        upstream_values(context.test_case, from, to));
                     }});
  };
  if (end - first > 3) add_range(first + 1, end - 1);
  for (size_t chunk = (end - first) / 2; chunk > 1; chunk /= 2) {
    for (size_t from = first + 1; from + chunk <= end; from += chunk) add_range(from, from + chunk);
  }
  for (size_t i = end; i-- > first;) {
    const Call& call = graph.calls[i];
    for (const ValueId operand : call.operands()) {
      Replacements replacements;
      for (const ValueId result : call.defined()) replacements[result] = operand;
      edits.push_back(
          {fmt::format("bypass {} by %{}", label_of(call), operand),
           [&context, i, replacements] { return reconnect(context, i, i + 1, replacements); }});
    }
  }
  return edits;
}

}  // namespace torch_reduce::passes
