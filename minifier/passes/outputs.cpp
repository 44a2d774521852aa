// Drops outputs: many at once, then each.

#include <fmt/format.h>

#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {

Edits outputs(const PassContext& context) {
  const Graph& graph = context.test_case;
  const auto count = std::ssize(graph.outputs);
  Edits edits;
  for (ptrdiff_t chunk = count; chunk > 0; chunk = chunk == 1 ? 0 : (chunk + 1) / 2) {
    for (ptrdiff_t from = 0; from < count; from += chunk) {
      const ptrdiff_t to = std::min(from + chunk, count);
      const auto label =
          fmt::format("drop outputs %{} to %{}", graph.outputs[from], graph.outputs[to - 1]);
      edits.push_back(edit_in_place(graph, label, [from, to](Graph& edited) {
        edited.outputs.erase(edited.outputs.begin() + from, edited.outputs.begin() + to);
      }));
    }
  }
  return edits;
}

}  // namespace torch_reduce::passes
