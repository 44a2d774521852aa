// Moves arguments to their defaults, turns size expressions into numbers, and drops settings.

#include <fmt/format.h>

#include "graph/size_expression.h"
#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {

Edits arguments(const PassContext& context) {
  const Graph& graph = context.test_case;
  Edits edits;
  for (ptrdiff_t i = 0; i < std::ssize(graph.settings); ++i) {
    if (graph.settings[i].scope == Setting::Scope::environment) continue;
    edits.push_back(edit_in_place(graph, "drop " + graph.settings[i].name, [i](Graph& edited) {
      edited.settings.erase(edited.settings.begin() + i);
    }));
  }
  for (size_t index = graph.first_op(); index < graph.calls.size(); ++index) {
    const Call& call = graph.calls[index];
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      const Parameter& parameter = call.op->parameters[i];
      const auto propose = [&](const char* what, const Argument& simpler) {
        if (simpler == call.arguments[i]) return;
        edits.push_back(edit_in_place(
            graph, fmt::format("{} {} in {}", what, parameter.name, label_of(call)),
            [index, i, simpler](Graph& edited) { edited.calls[index].arguments[i] = simpler; }));
      };
      // Without it a factory call would go to the CPU, and so to another compiler.
      const bool places = parameter.name == "device" && call.operands().empty() &&
                          !call.defined().empty() && graph.type(call.defined()[0]).device != "cpu";
      if ((parameter.default_value || parameter.optional) && !places) {
        propose("default", parameter.default_value.value_or(Argument{}));
      }
      propose("fixed",
              fold_sizes(call.arguments[i], [&](ValueId id) { return graph.type(id).sizes; }));
    }
  }
  return edits;
}

}  // namespace torch_reduce::passes
