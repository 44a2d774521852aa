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
Replacements upstream_values(const Program& program, size_t from, size_t to) {
  const auto producers = program.producers();
  Replacements upstream;
  for (size_t i = from; i < to; ++i) {
    auto sources = program.calls[i].operands();
    for (ValueId& source : sources) {
      if (upstream.contains(source)) source = upstream[source];
    }
    std::erase_if(sources, [&](ValueId source) {
      return producers.contains(source) && producers.at(source) >= from;
    });
    if (sources.empty()) continue;
    for (const ValueId result : program.calls[i].defined()) {
      upstream[result] = std::ranges::max(sources, {}, [&](ValueId source) {
        const bool is_computed =
            producers.contains(source) && producers.at(source) >= program.first_op();
        return std::tuple{is_computed, program.type(source).dtype == program.type(result).dtype,
                          program.type(source).sizes == program.type(result).sizes};
      });
    }
  }
  return upstream;
}

std::optional<Program> reconnect(const Situation& situation, size_t from, size_t to,
                                 const Replacements& replacements) {
  const Program& program = situation.program;
  Program rewired = program;
  std::optional<std::pair<int64_t, int64_t>> resized;
  for (size_t i = to; i < program.calls.size(); ++i) {
    for (const ValueId operand : program.calls[i].operands()) {
      const auto found = replacements.find(operand);
      if (found == replacements.end()) continue;
      replace_operand(rewired.calls[i], operand, found->second);
      const Sizes& was = program.type(operand).sizes;
      const Sizes& is = program.type(found->second).sizes;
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
    const auto defined = program.calls[i].defined();
    if (defined.empty() || replacements.contains(defined[0])) {
      rewired.calls.erase(rewired.calls.begin() + ptrdiff_t(i));
    }
  }
  if (!resized) return rewired;
  if (auto valid = validated(rewired, situation.tools.evaluator)) return valid;
  return Sketch::refit(rewired, resized->first, resized->second, situation.tools);
}

}  // namespace

Edits bypass(const Situation& situation) {
  const Program& program = situation.program;
  const size_t first = program.first_op();
  const size_t end = program.calls.size();
  Edits edits;
  const auto add_range = [&](size_t from, size_t to) {
    const auto label = fmt::format("bypass {} to {}", label_of(program.calls[from]),
                                   label_of(program.calls[to - 1]));
    edits.push_back({label, [&situation, from, to] {
                       return reconnect(situation, from, to,
                                        upstream_values(situation.program, from, to));
                     }});
  };
  if (end - first > 3) add_range(first + 1, end - 1);
  for (size_t chunk = (end - first) / 2; chunk > 1; chunk /= 2) {
    for (size_t from = first + 1; from + chunk <= end; from += chunk) add_range(from, from + chunk);
  }
  for (size_t i = end; i-- > first;) {
    const Call& call = program.calls[i];
    for (const ValueId operand : call.operands()) {
      Replacements replacements;
      for (const ValueId result : call.defined()) replacements[result] = operand;
      edits.push_back(
          {fmt::format("bypass {} by %{}", label_of(call), operand),
           [&situation, i, replacements] { return reconnect(situation, i, i + 1, replacements); }});
    }
  }
  return edits;
}

}  // namespace torch_reduce::passes
