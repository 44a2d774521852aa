// Removes what makes a call more than a function of its operands: requires_grad, grad mode,
// autocast, and writing in place.

#include <fmt/format.h>

#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {

Edits effects(const Situation& situation) {
  const Program& program = situation.program;
  Edits edits;
  edits.push_back(edit_in_place(program, "no requires_grad",
                                [](Program& edited) { edited.differentiable.clear(); }));
  for (const ValueId input : program.differentiable) {
    edits.push_back(
        edit_in_place(program, fmt::format("no requires_grad on %{}", input),
                      [input](Program& edited) { edited.differentiable.erase(input); }));
  }
  edits.push_back(edit_in_place(program, "no contexts", [](Program& edited) {
    for (auto& call : edited.calls) call.context = {};
  }));
  for (size_t i = program.first_op(); i < program.calls.size(); ++i) {
    const Call& call = program.calls[i];
    edits.push_back(edit_in_place(program, "no context for " + label_of(call),
                                  [i](Program& edited) { edited.calls[i].context = {}; }));
    if (has_out_of_place_form(call)) {
      edits.push_back(edit_in_place(program, "out of place " + label_of(call),
                                    [i](Program& edited) { make_out_of_place(edited.calls[i]); }));
    }
  }
  return edits;
}

}  // namespace torch_reduce::passes
