// Applies passes to the bodies of kept calls, which are graphs too.

#include <fmt/format.h>

#include "minifier/editing/kept.h"
#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {
namespace {

/// What the edits of one body refer to, so they keep it alive.
struct Inside {
  Inside(Graph typed, const PassContext& outside)
      : inner(std::move(typed)), context{inner, symptom, outside.tools, refused, outside.pass} {}

  Graph inner;
  Symptom symptom;
  std::set<std::string> refused;
  PassContext context;
};

std::optional<Graph> typed_body(const Body& body, const PassContext& context) {
  Graph inner = body.graph;
  inner.definitions = context.test_case.definitions;
  // Zero is always a valid index, and one a valid divisor.
  for (const double element : {0.0, 1.0}) {
    for (auto& base : inner.bases) base.fill = {.low = element};
    if (auto typed = context.tools.evaluator.typed(inner)) return typed;
  }
  return std::nullopt;
}

void add_edits_of(const PassContext& context, size_t index, const Body& body, Edits& edits) {
  auto typed = typed_body(body, context);
  if (!typed) return;
  const auto inside = std::make_shared<const Inside>(std::move(*typed), context);
  const auto place = label_of(context.test_case.calls[index]);
  // These keep the number of the outputs, and make no new input.
  for (const auto pass : {kept_calls, bypass, bodies, arguments, spelling}) {
    for (Edit& edit : pass(inside->context)) {
      edits.push_back(
          {fmt::format("{} in {} of {}", edit.label, body.name, place),
           [&context, &body, index, inside,
            apply = std::move(edit.apply)]() -> std::optional<Graph> {
             auto inner = apply();
             if (!inner) return std::nullopt;
             Graph edited = context.test_case;
             if (!replace_body(edited.calls[index], body.parameter, std::move(*inner))) {
               return std::nullopt;
             }
             return edited;
           }});
    }
  }
}

}  // namespace

Edits bodies(const PassContext& context) {
  const Graph& graph = context.test_case;
  Edits edits;
  // A plain equivalent would not follow the other edits, of bodies or of sizes.
  edits.push_back(edit_in_place(graph, "forget plain equivalents", [](Graph& edited) {
    for (auto& call : edited.calls) forget_plain_equivalent(call);
  }));
  for (size_t index = 0; index < graph.calls.size(); ++index) {
    for (const Body& body : graph.calls[index].bodies) {
      if (!body.is_plain_equivalent()) add_edits_of(context, index, body, edits);
    }
  }
  return graph.has_kept_calls() ? edits : Edits{};
}

}  // namespace torch_reduce::passes
