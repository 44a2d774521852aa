// Applies passes to the bodies of kept calls, which are graphs too.

#include <fmt/format.h>

#include "minifier/editing/kept.h"
#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {
namespace {

/// What the edits of one body refer to, so they keep it alive.
struct Inside {
  Inside(Program typed, const Situation& outside)
      : graph(std::move(typed)), situation{graph, symptom, outside.tools, refused, outside.pass} {}

  Program graph;
  Symptom symptom;
  std::set<std::string> refused;
  Situation situation;
};

std::optional<Program> typed_body(const Body& body, const Situation& situation) {
  Program graph = body.graph;
  graph.definitions = situation.program.definitions;
  // Zero is always a valid index, and one a valid divisor.
  for (const double element : {0.0, 1.0}) {
    for (auto& base : graph.bases) base.fill = {.low = element};
    if (auto typed = situation.tools.evaluator.typed(graph)) return typed;
  }
  return std::nullopt;
}

void add_edits_of(const Situation& situation, size_t index, const Body& body, Edits& edits) {
  auto typed = typed_body(body, situation);
  if (!typed) return;
  const auto inside = std::make_shared<const Inside>(std::move(*typed), situation);
  const auto place = label_of(situation.program.calls[index]);
  // These keep the number of the outputs, and make no new input.
  for (const auto pass : {kept_calls, bypass, bodies, arguments, spelling}) {
    for (Edit& edit : pass(inside->situation)) {
      edits.push_back(
          {fmt::format("{} in {} of {}", edit.label, body.name, place),
           [&situation, &body, index, inside,
            apply = std::move(edit.apply)]() -> std::optional<Program> {
             auto graph = apply();
             if (!graph) return std::nullopt;
             Program edited = situation.program;
             if (!replace_body(edited.calls[index], body.parameter, std::move(*graph))) {
               return std::nullopt;
             }
             return edited;
           }});
    }
  }
}

}  // namespace

Edits bodies(const Situation& situation) {
  const Program& program = situation.program;
  Edits edits;
  // A plain equivalent would not follow the other edits, of bodies or of sizes.
  edits.push_back(edit_in_place(program, "forget plain equivalents", [](Program& edited) {
    for (auto& call : edited.calls) forget_plain_equivalent(call);
  }));
  for (size_t index = 0; index < program.calls.size(); ++index) {
    for (const Body& body : program.calls[index].bodies) {
      if (!body.is_plain_equivalent()) add_edits_of(situation, index, body, edits);
    }
  }
  return program.has_kept_calls() ? edits : Edits{};
}

}  // namespace torch_reduce::passes
