// Writes `torch.tanh(x)` for `torch.ops.aten.tanh.default(x)`.

#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {

Edits spelling(const Situation& situation) {
  const Program& program = situation.program;
  Edits edits = {edit_in_place(program, "all readable", spell_readably)};
  for (size_t i = 0; i < program.calls.size(); ++i) {
    edits.push_back(edit_in_place(program, "readable " + label_of(program.calls[i]),
                                  [i](Program& edited) { edited.calls[i].readable = true; }));
  }
  return edits;
}

}  // namespace torch_reduce::passes
