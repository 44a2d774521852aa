// Bisects for the first and the last call that the fault needs.

#include "minifier/editing/rewrite.h"
#include "minifier/editing/selection.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {

Edits window(const PassContext& context) {
  const Graph& graph = context.test_case;
  const size_t first = graph.first_op();
  const size_t end = graph.calls.size();
  const auto start_label = [&](size_t at) { return "start at " + label_of(graph.calls[at]); };
  const auto end_label = [&](size_t at) { return "end before " + label_of(graph.calls[at]); };

  // A cut that lost the fault bounds the search.
  size_t too_late = end;
  size_t too_early = first;
  for (size_t i = first; i < end; ++i) {
    if (too_late == end && context.refused.contains(start_label(i))) too_late = i;
    if (context.refused.contains(end_label(i))) too_early = i;
  }

  Edits edits;
  const auto add = [&](std::string label, size_t from, size_t to) {
    edits.push_back({std::move(label), [&context, from, to] {
                       Selection keep(context.test_case.calls.size());
                       for (size_t i = from; i < to; ++i) keep[i] = true;
                       return keep_only(context.test_case, keep, Results::handed_on, context.tools);
                     }});
  };
  for (size_t head = (too_late - first) / 2, tail = (end - too_early) / 2; head + tail > 0;
       head /= 2, tail /= 2) {
    if (tail > 0) add(end_label(end - tail), first, end - tail);
    if (head > 0) add(start_label(first + head), first + head, end);
  }
  return edits;
}

}  // namespace torch_reduce::passes
