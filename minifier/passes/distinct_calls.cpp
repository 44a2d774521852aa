// Keeps one call of each kind. In a deep model that is a small graph that usually still holds
// the fault, and with every result exposed it also says where.

#include <algorithm>

#include "minifier/editing/selection.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {

Edits distinct_calls(const PassContext& context) {
  constexpr int64_t kLeastOps = 5;
  constexpr int64_t kLeastOpsWithRepeats = 12;
  constexpr int64_t kMostOpsExposedWhole = 64;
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
  const bool is_output_wrong = difference && difference->section == Section::outputs;
  const bool has_repeats = graph.op_count() >= kLeastOpsWithRepeats;
  if (has_repeats && is_output_wrong) {
    // Where each layer has its own sizes, few calls are alike. Most faults are not that particular.
    const Selection fewer = first_of_each_op(graph);
    if (std::ranges::count(fewer, true) * 2 <= std::ranges::count(keep, true)) {
      edits.push_back({"distinct ops, exposed", with(fewer, Results::all)});
    }
    edits.push_back({"distinct calls, exposed", with(keep, Results::all)});
  }
  if (has_repeats && std::ranges::count(keep, true) * 4 <= graph.op_count() * 3) {
    edits.push_back({"distinct calls", with(keep, Results::handed_on)});
    // For a fault that needs a path from one op to a distant other.
    edits.push_back({"distinct calls, chained", [&graph, keep] { return chained(graph, keep); }});
  }
  if (is_output_wrong && graph.op_count() <= kMostOpsExposedWhole) {
    // An edit must remove something. If the last call is the wrong one, this costs one check.
    Selection earlier(graph.calls.size(), true);
    earlier.back() = false;
    edits.push_back({"all but the last call, exposed", with(earlier, Results::all)});
  }
  return edits;
}

}  // namespace torch_reduce::passes
