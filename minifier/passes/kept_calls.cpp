// Puts plain ATen calls in the place of a kept call, or else lets it do without a body.

#include <algorithm>

#include "minifier/editing/kept.h"
#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {

Edits kept_calls(const PassContext& context) {
  // With more, the other passes are the cheaper way to find the one that matters.
  constexpr size_t kMostTriedAlone = 4;
  const Graph& graph = context.test_case;
  std::vector<size_t> kept;
  for (size_t i = 0; i < graph.calls.size(); ++i) {
    if (graph.calls[i].op->is_kept()) kept.push_back(i);
  }
  Edits edits;
  if (kept.size() > 1) edits.push_back(edit_in_place(graph, "inline all", inline_kept_calls));
  if (kept.size() > kMostTriedAlone) return edits;
  for (const size_t index : kept) {
    edits.push_back(edit_in_place(graph, "inline " + label_of(graph.calls[index]),
                                  [index](Graph& edited) { inline_call(edited, index); }));
  }
  for (const size_t index : kept) {
    const Call& call = graph.calls[index];
    for (const Body& body : call.bodies) {
      if (!std::ranges::find(call.op->parameters, body.parameter, &Parameter::name)->optional) {
        continue;
      }
      edits.push_back(edit_in_place(graph, "no " + body.parameter + " in " + label_of(call),
                                    [index, &body](Graph& edited) {
                                      forget_plain_equivalent(edited.calls[index]);
                                      drop_body(edited.calls[index], body.parameter);
                                    }));
    }
  }
  return edits;
}

}  // namespace torch_reduce::passes
