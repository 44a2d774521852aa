// Keeps one call of each kind. In a deep model that is a small graph that usually still holds
// the fault, and with every result exposed it also says where.

#include <algorithm>

#include "minifier/editing/selection.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {

Edits distinct_calls(const PassContext& context) {
  constexpr int64_t kLeastOps = 12;
  const Graph& graph = context.test_case;
  // Once every result is exposed, the next pass knows more than this one.
  if (graph.op_count() < kLeastOps || std::ssize(graph.outputs) * 3 > graph.op_count()) {
    return {};
  }
  const Selection keep = first_of_each_kind(graph);
  const auto with = [&context](const Selection& selection, Results results) {
    return [&context, selection, results] {
      return keep_only(context.test_case, selection, results, context.tools);
    };
  };
  Edits edits;
  const auto& difference = context.symptom.difference;
  if (difference && difference->section == Section::outputs) {
    // Where each layer has its own sizes, few calls are alike. Most faults are not that particular.
    const Selection fewer = first_of_each_op(graph);
    if (std::ranges::count(fewer, true) * 2 <= std::ranges::count(keep, true)) {
      edits.push_back({"distinct ops, exposed", with(fewer, Results::all)});
    }
    edits.push_back({"distinct calls, exposed", with(keep, Results::all)});
  }
  if (std::ranges::count(keep, true) * 4 <= graph.op_count() * 3) {
    edits.push_back({"distinct calls", with(keep, Results::handed_on)});
    // For a fault that needs a path from one op to a distant other.
    edits.push_back({"distinct calls, chained", [&graph, keep] { return chained(graph, keep); }});
  }
  return edits;
}

}  // namespace torch_reduce::passes
