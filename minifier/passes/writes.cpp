// Where an input is left wrong, returns what was to be written to it. If that is wrong already, the
// fault is a wrong value, and the write can go.

#include <algorithm>

#include "graph/dead_code.h"
#include "minifier/editing/rewrite.h"
#include "minifier/editing/selection.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {
namespace {

/// The operands that the function computes, other than views of what the call changes.
std::vector<ValueId> sources_of(const Graph& graph, const Call& write) {
  const auto producers = graph.producers();
  const auto targets = changed_by(write);
  auto sources = write.operands();
  std::erase_if(sources, [&](ValueId source) {
    return !producers.contains(source) || producers.at(source) < graph.first_op() ||
           std::ranges::any_of(
               targets,
               [&](ValueId target) {
                 return graph.type(target).storage == graph.type(source).storage;
               });
  });
  return sources;
}

}  // namespace

Edits writes(const PassContext& context) {
  constexpr size_t kMostWrites = 4;
  const Graph& graph = context.test_case;
  const auto& difference = context.symptom.difference;
  if (!difference || difference->section != Section::inputs) return {};
  const auto inputs = graph.inputs();
  if (difference->position >= std::ssize(inputs)) return {};
  auto calls = calls_that_write(graph, inputs[difference->position]);
  calls.resize(std::min(calls.size(), kMostWrites));
  // Nothing else is returned, so a wrong value cannot be that of another fault.
  Edits edits;
  for (const size_t i : calls) {
    const Call& write = graph.calls[i];
    if (const auto sources = sources_of(graph, write); !sources.empty()) {
      edits.push_back(edit_in_place(graph, "return the sources of " + label_of(write),
                                    [i, sources](Graph& edited) {
                                      edited.calls.resize(i);
                                      edited.outputs = sources;
                                    }));
    }
    if (has_out_of_place_form(write) && !write.defined().empty()) {
      edits.push_back(edit_in_place(graph, "return " + label_of(write), [i](Graph& edited) {
        edited.calls.resize(i + 1);
        make_out_of_place(edited.calls[i]);
        edited.outputs = edited.calls[i].defined();
      }));
    }
  }
  return edits;
}

}  // namespace torch_reduce::passes
