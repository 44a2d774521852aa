// Moves inputs towards contiguous tensors with memory of their own.

#include <fmt/format.h>

#include <algorithm>

#include "graph/dead_code.h"
#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"
#include "minifier/shapes/sketch.h"

namespace torch_reduce::passes {
namespace {

/// The smallest tensor that is not contiguous has two elements, with a gap between them. A
/// transposed one needs four.
std::optional<Graph> as_two_spaced_elements(const Graph& graph, ValueId input, Toolkit tools) {
  const Sizes& sizes = graph.type(input).sizes;
  const ValueId renamed = graph.unused_id();
  auto plain = with_layout(graph, input, contiguous_strides(sizes), 0, tools);
  if (plain) plain = validated(*plain, tools.evaluator);
  if (!plain || sizes.empty()) return std::nullopt;
  Sketch sketch(*plain, tools);
  const auto last = std::ranges::find_if(sketch.slots(), [&](const SizeSlot& slot) {
    return slot.in_base && plain->bases[slot.owner].id == renamed &&
           slot.item + 1 == std::ssize(sizes);
  });
  const auto slot = static_cast<size_t>(last - sketch.slots().begin());
  if (last == sketch.slots().end() || !sketch.resize(slot, 2)) return std::nullopt;
  sketch.shrink_all(1, slot);
  const auto small = validated(sketch.realise(), tools.evaluator);
  if (!small) return std::nullopt;
  Sizes strides = contiguous_strides(small->type(renamed).sizes);
  for (int64_t& stride : strides) stride *= 2;
  return with_layout(*small, renamed, strides, 0, tools);
}

}  // namespace

Edits layouts(const PassContext& context) {
  const Graph& graph = context.test_case;
  Edits edits;
  for (const ValueId input : graph.inputs()) {
    if (graph.base_of(input).id == input) continue;
    const TensorType& type = graph.type(input);
    const auto add = [&](const char* name, const Sizes& strides, int64_t offset) {
      edits.push_back({fmt::format("%{} {}", input, name), [&context, input, strides, offset] {
                         return with_layout(context.test_case, input, strides, offset,
                                            context.tools);
                       }});
    };
    add("contiguous", contiguous_strides(type.sizes), 0);
    edits.push_back({fmt::format("%{} spaced", input), [&context, input] {
                       return as_two_spaced_elements(context.test_case, input, context.tools);
                     }});
    add("at offset 0", type.strides, 0);
    if (type.offset > 0) add("contiguous at offset 1", contiguous_strides(type.sizes), 1);
    add("unshared", type.strides, type.offset);
  }
  for (size_t i = 0; i < graph.first_op(); ++i) {
    const Call& step = graph.calls[i];
    edits.push_back(edit_in_place(graph, "skip view " + label_of(step), [&step](Graph& edited) {
      for (const ValueId view : step.defined()) {
        replace_uses(edited, view, step.operands()[0]);
        if (edited.differentiable.contains(view)) edited.differentiable.insert(step.operands()[0]);
      }
    }));
  }
  return edits;
}

}  // namespace torch_reduce::passes
