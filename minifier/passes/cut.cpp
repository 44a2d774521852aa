// Removes one call. Its results become inputs, and its operands are dropped or become outputs.

#include "minifier/editing/rewrite.h"
#include "minifier/editing/selection.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {

Edits cut(const PassContext& context) {
  const Graph& graph = context.test_case;
  Edits edits;
  for (const Results results : {Results::outputs, Results::handed_on}) {
    for (size_t i = graph.calls.size(); i-- > graph.first_op();) {
      const auto* action = results == Results::outputs ? "feed " : "split at ";
      edits.push_back({action + label_of(graph.calls[i]), [&context, i, results] {
                         Selection keep(context.test_case.calls.size(), true);
                         keep[i] = false;
                         return keep_only(context.test_case, keep, results, context.tools);
                       }});
    }
  }
  return edits;
}

}  // namespace torch_reduce::passes
