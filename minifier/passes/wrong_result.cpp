// Keeps the calls that lead to the first wrong tensor: a few of them first, then all.

#include <fmt/format.h>

#include <algorithm>

#include "minifier/editing/selection.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {

Edits wrong_result(const PassContext& context) {
  constexpr size_t kLargestSmallWindow = 16;
  const Graph& graph = context.test_case;
  const auto& difference = context.symptom.difference;
  if (!difference || difference->section == Section::gradients) return {};
  const bool is_output = difference->section == Section::outputs;
  const auto tensors = is_output ? graph.outputs : graph.inputs();
  if (difference->position >= std::ssize(tensors)) return {};
  const ValueId wrong = tensors[difference->position];

  auto last = calls_that_write(graph, wrong);
  const auto producers = graph.producers();
  if (producers.contains(wrong)) last.insert(last.begin(), producers.at(wrong));
  auto nearest = calls_leading_to(graph, last);
  std::erase_if(nearest, [&](size_t call) { return call < graph.first_op(); });

  Edits edits;
  const auto add = [&](size_t count) {
    Selection keep(graph.calls.size());
    for (size_t i = 0; i < count; ++i) keep[nearest[i]] = true;
    edits.push_back({fmt::format("{} calls before %{}", count, wrong), [&context, keep, wrong] {
                       Graph focused = context.test_case;
                       std::erase_if(focused.outputs,
                                     [&](ValueId other) { return other != wrong; });
                       return keep_only(focused, keep, Results::outputs, context.tools);
                     }});
  };
  // The only output of a large graph is wrong wherever the fault is.
  const bool is_near = !is_output || std::ssize(graph.outputs) * 3 > graph.op_count();
  for (size_t count = 1; is_near && count < nearest.size() && count <= kLargestSmallWindow;
       count *= 2) {
    add(count);
  }
  if (!nearest.empty()) add(nearest.size());
  return edits;
}

}  // namespace torch_reduce::passes
