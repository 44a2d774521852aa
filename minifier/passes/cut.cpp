// Removes one call. Its results become inputs, and its operands are dropped or become outputs.

#include "minifier/editing/rewrite.h"
#include "minifier/editing/selection.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {

Edits cut(const Situation& situation) {
  const Program& program = situation.program;
  Edits edits;
  for (const Results results : {Results::outputs, Results::handed_on}) {
    for (size_t i = program.calls.size(); i-- > program.first_op();) {
      const auto* action = results == Results::outputs ? "feed " : "split at ";
      edits.push_back({action + label_of(program.calls[i]), [&situation, i, results] {
                         Selection keep(situation.program.calls.size(), true);
                         keep[i] = false;
                         return keep_only(situation.program, keep, results, situation.tools);
                       }});
    }
  }
  return edits;
}

}  // namespace torch_reduce::passes
