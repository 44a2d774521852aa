// Uses one value in place of another: the result of an identical call, or an input of one type.

#include <fmt/format.h>

#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {
namespace {

bool identical(const Call& first, const Call& second) {
  return first.op->name == second.op->name && first.op->overload == second.op->overload &&
         first.arguments == second.arguments && first.context == second.context;
}

}  // namespace

Edits merge(const Situation& situation) {
  const Program& program = situation.program;
  Edits edits;
  for (size_t later = program.first_op(); later < program.calls.size(); ++later) {
    for (size_t earlier = program.first_op(); earlier < later; ++earlier) {
      if (!identical(program.calls[earlier], program.calls[later])) continue;
      const auto from = program.calls[later].defined();
      const auto to = program.calls[earlier].defined();
      edits.push_back(edit_in_place(program, "merge " + label_of(program.calls[later]),
                                    [from, to](Program& edited) {
                                      for (size_t i = 0; i < from.size(); ++i) {
                                        replace_uses(edited, from[i], to.at(i));
                                      }
                                    }));
      break;
    }
  }
  const auto inputs = program.inputs();
  for (size_t later = 0; later < inputs.size(); ++later) {
    for (size_t earlier = 0; earlier < later; ++earlier) {
      const ValueId from = inputs[later];
      const ValueId to = inputs[earlier];
      const TensorType& type = program.type(from);
      // An input that is written and read at once is another program, with faults of its own.
      const auto is_written = [&](const Call& call) {
        return std::ranges::any_of(call.written(), [&](ValueId target) {
          const int storage = program.type(target).storage;
          return storage == type.storage || storage == program.type(to).storage;
        });
      };
      if (type.dtype != program.type(to).dtype || type.sizes != program.type(to).sizes ||
          std::ranges::any_of(program.calls, is_written)) {
        continue;
      }
      edits.push_back(edit_in_place(
          program, fmt::format("use %{} for %{}", to, from), [from, to](Program& edited) {
            for (size_t i = edited.first_op(); i < edited.calls.size(); ++i) {
              replace_operand(edited.calls[i], from, to);
            }
          }));
    }
  }
  return edits;
}

}  // namespace torch_reduce::passes
