// Shortens lists of tensors, such as cat's. Lists of one length, as in foreach ops, go together.

#include <fmt/format.h>

#include <algorithm>

#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"
#include "minifier/shapes/sketch.h"

namespace torch_reduce::passes {
namespace {

bool is_tensor_list(const Argument& argument) {
  const auto* list = argument.as<List>();
  return list != nullptr && list->size() > 1 &&
         std::ranges::any_of(*list,
                             [](const Argument& item) { return item.as<Value>() != nullptr; });
}

std::optional<Graph> shorten(const PassContext& context, size_t index, ptrdiff_t length,
                             ptrdiff_t from, ptrdiff_t to) {
  Graph edited = context.test_case;
  Call& call = edited.calls[index];
  const bool is_foreach = call.op->base_name().starts_with("_foreach");
  const auto results = call.defined();
  for (List* side : {&call.arguments, &call.results}) {
    for (auto& argument : *side) {
      auto* list = argument.as<List>();
      if (list != nullptr && std::ssize(*list) == length &&
          (is_foreach || is_tensor_list(argument))) {
        list->erase(list->begin() + from, list->begin() + to);
      }
    }
  }
  const auto remaining = call.defined();
  std::erase_if(edited.outputs, [&](ValueId output) {
    return std::ranges::count(results, output) > std::ranges::count(remaining, output);
  });
  // A shorter concatenation is a smaller tensor, and what reads it may have to follow.
  const auto evaluation = context.tools.evaluator.evaluate(edited, {});
  if (!evaluation.failure || remaining.size() != 1 || !evaluation.types.contains(remaining[0])) {
    return edited;
  }
  const Sizes& was = context.test_case.type(remaining[0]).sizes;
  const auto [old_size, new_size] =
      std::ranges::mismatch(was, evaluation.types.at(remaining[0]).sizes);
  if (old_size == was.end()) return std::nullopt;
  return Sketch::refit(edited, *old_size, *new_size, context.tools);
}

}  // namespace

Edits lists(const PassContext& context) {
  const Graph& graph = context.test_case;
  Edits edits;
  for (size_t index = graph.first_op(); index < graph.calls.size(); ++index) {
    const Call& call = graph.calls[index];
    const auto list = std::ranges::find_if(call.arguments, is_tensor_list);
    if (list == call.arguments.end() || call.op->is_kept()) continue;
    const auto length = std::ssize(*list->as<List>());
    for (ptrdiff_t chunk = length / 2; chunk > 0; chunk /= 2) {
      for (ptrdiff_t from = 0; from + chunk <= length; from += chunk) {
        edits.push_back({fmt::format("drop {}+{} of {} in {}", from, chunk, length, label_of(call)),
                         [&context, index, length, from, chunk] {
                           return shorten(context, index, length, from, from + chunk);
                         }});
      }
    }
  }
  return edits;
}

}  // namespace torch_reduce::passes
