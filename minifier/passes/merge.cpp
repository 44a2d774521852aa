// Uses one value in place of another: the result of an identical call, or an input of one type.

#include <fmt/format.h>

#include <algorithm>

#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"
#include "minifier/shapes/axes.h"

namespace torch_reduce::passes {
namespace {

bool identical(const Call& first, const Call& second) {
  return first.op->name == second.op->name && first.op->overload == second.op->overload &&
         first.arguments == second.arguments && first.context == second.context;
}

int64_t free_sizes(const Program& program, const std::vector<ValueId>& inputs, Toolkit tools) {
  const Axes axes(program, inputs, tools);
  int64_t count = 0;
  for (size_t axis = 0; axis < axes.count(); ++axis) {
    count += axes[axis].input && axes.present()[axis] > 1 ? 1 : 0;
  }
  return count;
}

std::optional<Program> with_one_input(const Situation& situation, ValueId from, ValueId to,
                                      bool ties) {
  const Program& program = situation.program;
  Program edited = program;
  for (size_t i = edited.first_op(); i < edited.calls.size(); ++i) {
    replace_operand(edited.calls[i], from, to);
  }
  const bool does_tie =
      may_have_related_sizes(program) &&
      free_sizes(edited, {to}, situation.tools) < free_sizes(program, {to, from}, situation.tools);
  return does_tie == ties ? std::optional(edited) : std::nullopt;
}

}  // namespace

Edits merges_of_inputs(const Situation& situation, bool ties) {
  const Program& program = situation.program;
  Edits edits;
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
      edits.push_back({fmt::format("use %{} for %{}", to, from), [&situation, from, to, ties] {
                         return with_one_input(situation, from, to, ties);
                       }});
    }
  }
  return edits;
}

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
  std::ranges::move(merges_of_inputs(situation, /*ties=*/false), std::back_inserter(edits));
  return edits;
}

}  // namespace torch_reduce::passes
