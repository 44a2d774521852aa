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

int64_t free_sizes(const Graph& graph, const std::vector<ValueId>& inputs, Toolkit tools) {
  const Axes axes(graph, inputs, tools);
  int64_t count = 0;
  for (size_t axis = 0; axis < axes.count(); ++axis) {
    count += axes[axis].input && axes.present()[axis] > 1 ? 1 : 0;
  }
  return count;
}

std::optional<Graph> with_one_input(const PassContext& context, ValueId from, ValueId to,
                                    bool ties) {
  const Graph& graph = context.test_case;
  Graph edited = graph;
  for (size_t i = edited.first_op(); i < edited.calls.size(); ++i) {
    replace_operand(edited.calls[i], from, to);
  }
  const bool does_tie =
      may_have_related_sizes(graph) &&
      free_sizes(edited, {to}, context.tools) < free_sizes(graph, {to, from}, context.tools);
  return does_tie == ties ? std::optional(edited) : std::nullopt;
}

}  // namespace

Edits merges_of_inputs(const PassContext& context, bool ties) {
  const Graph& graph = context.test_case;
  Edits edits;
  const auto inputs = graph.inputs();
  for (size_t later = 0; later < inputs.size(); ++later) {
    for (size_t earlier = 0; earlier < later; ++earlier) {
      const ValueId from = inputs[later];
      const ValueId to = inputs[earlier];
      const TensorType& type = graph.type(from);
      // An input that is written and read at once is another graph, with faults of its own.
      const auto is_written = [&](const Call& call) {
        return std::ranges::any_of(call.written(), [&](ValueId target) {
          const int storage = graph.type(target).storage;
          return storage == type.storage || storage == graph.type(to).storage;
        });
      };
      if (type.dtype != graph.type(to).dtype || type.sizes != graph.type(to).sizes ||
          std::ranges::any_of(graph.calls, is_written)) {
        continue;
      }
      edits.push_back({fmt::format("use %{} for %{}", to, from), [&context, from, to, ties] {
                         return with_one_input(context, from, to, ties);
                       }});
    }
  }
  return edits;
}

Edits merge(const PassContext& context) {
  const Graph& graph = context.test_case;
  Edits edits;
  for (size_t later = graph.first_op(); later < graph.calls.size(); ++later) {
    for (size_t earlier = graph.first_op(); earlier < later; ++earlier) {
      if (!identical(graph.calls[earlier], graph.calls[later])) continue;
      const auto from = graph.calls[later].defined();
      const auto to = graph.calls[earlier].defined();
      edits.push_back(
          edit_in_place(graph, "merge " + label_of(graph.calls[later]), [from, to](Graph& edited) {
            for (size_t i = 0; i < from.size(); ++i) {
              replace_uses(edited, from[i], to.at(i));
            }
          }));
      break;
    }
  }
  std::ranges::move(merges_of_inputs(context, /*ties=*/false), std::back_inserter(edits));
  return edits;
}

}  // namespace torch_reduce::passes
