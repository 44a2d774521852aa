// Moves arguments to their defaults, turns size expressions into numbers, and drops settings.

#include <fmt/format.h>

#include "graph/size_expression.h"
#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {

Edits arguments(const Situation& situation) {
  const Program& program = situation.program;
  Edits edits;
  for (ptrdiff_t i = 0; i < std::ssize(program.settings); ++i) {
    if (program.settings[i].scope == Setting::Scope::environment) continue;
    edits.push_back(edit_in_place(
        program, "drop " + program.settings[i].name,
        [i](Program& edited) { edited.settings.erase(edited.settings.begin() + i); }));
  }
  for (size_t index = program.first_op(); index < program.calls.size(); ++index) {
    const Call& call = program.calls[index];
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      const Parameter& parameter = call.op->parameters[i];
      const auto propose = [&](const char* what, const Argument& simpler) {
        if (simpler == call.arguments[i]) return;
        edits.push_back(edit_in_place(
            program, fmt::format("{} {} in {}", what, parameter.name, label_of(call)),
            [index, i, simpler](Program& edited) { edited.calls[index].arguments[i] = simpler; }));
      };
      // Without it a factory call would go to the CPU, and so to another compiler.
      const bool places = parameter.name == "device" && call.operands().empty() &&
                          !call.defined().empty() &&
                          program.type(call.defined()[0]).device != "cpu";
      if ((parameter.default_value || parameter.optional) && !places) {
        propose("default", parameter.default_value.value_or(Argument{}));
      }
      propose("fixed",
              fold_sizes(call.arguments[i], [&](ValueId id) { return program.type(id).sizes; }));
    }
  }
  return edits;
}

}  // namespace torch_reduce::passes
