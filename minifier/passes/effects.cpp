// Removes what makes a call more than a function of its operands: requires_grad, grad mode,
// autocast, and writing in place.

#include <fmt/format.h>

#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {

Edits effects(const PassContext& context) {
  const Graph& graph = context.test_case;
  Edits edits;
  edits.push_back(edit_in_place(graph, "no requires_grad",
                                [](Graph& edited) { edited.differentiable.clear(); }));
  for (const ValueId input : graph.differentiable) {
    edits.push_back(edit_in_place(graph, fmt::format("no requires_grad on %{}", input),
                                  [input](Graph& edited) { edited.differentiable.erase(input); }));
  }
  edits.push_back(edit_in_place(graph, "no contexts", [](Graph& edited) {
    for (auto& call : edited.calls) call.context = {};
  }));
  for (size_t i = graph.first_op(); i < graph.calls.size(); ++i) {
    const Call& call = graph.calls[i];
    edits.push_back(edit_in_place(graph, "no context for " + label_of(call),
                                  [i](Graph& edited) { edited.calls[i].context = {}; }));
    if (has_out_of_place_form(call)) {
      edits.push_back(edit_in_place(graph, "out of place " + label_of(call),
                                    [i](Graph& edited) { make_out_of_place(edited.calls[i]); }));
    }
  }
  return edits;
}

}  // namespace torch_reduce::passes
