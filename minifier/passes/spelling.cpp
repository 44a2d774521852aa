// Writes `torch.tanh(x)` for `torch.ops.aten.tanh.default(x)`.

#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {

Edits spelling(const PassContext& context) {
  const Graph& graph = context.test_case;
  Edits edits = {edit_in_place(graph, "all readable", spell_readably)};
  for (size_t i = 0; i < graph.calls.size(); ++i) {
    edits.push_back(edit_in_place(graph, "readable " + label_of(graph.calls[i]),
                                  [i](Graph& edited) { edited.calls[i].readable = true; }));
  }
  return edits;
}

}  // namespace torch_reduce::passes
