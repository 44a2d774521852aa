#include "minifier/editing/kept.h"

#include <algorithm>

#include "graph/dead_code.h"
#include "minifier/editing/rewrite.h"

namespace torch_reduce {
namespace {

Argument& argument_for(Call& call, const std::string& parameter) {
  return call.arguments[call.argument(parameter) - call.arguments.data()];
}

bool has_plain_equivalent(const Call& call) {
  return std::ranges::any_of(call.bodies, &Body::is_plain_equivalent);
}

bool defines_what_it_uses(const Graph& graph) {
  std::set<ValueId> known;
  for (const auto& base : graph.bases) known.insert(base.id);
  const auto is_known = [&](ValueId value) { return known.contains(value); };
  for (const auto& call : graph.calls) {
    if (!std::ranges::all_of(call.operands(), is_known)) return false;
    for (const ValueId result : call.defined()) known.insert(result);
  }
  return std::ranges::all_of(graph.outputs, is_known);
}

}  // namespace

void inline_call(Graph& graph, size_t index) {
  const Call kept = graph.calls[index];
  const auto plain = std::ranges::find_if(kept.bodies, &Body::is_plain_equivalent);
  if (plain == kept.bodies.end()) return;
  const ValueId first_new = graph.unused_id();
  const auto outside = values_in(*kept.argument(plain->parameter));
  const auto renamed = [&](ValueId value) {
    const auto read = std::ranges::find(plain->reads, value);
    return read == plain->reads.end() ? first_new + value : outside[read - plain->reads.begin()];
  };
  auto calls = plain->graph.calls;
  for (Call& call : calls) {
    for (List* side : {&call.arguments, &call.results}) {
      for (auto& argument : *side) {
        walk(argument, [&](Argument& part) {
          if (auto* value = part.as<Value>()) value->id = renamed(value->id);
        });
      }
    }
    if (call.context == Context{}) call.context = kept.context;
  }
  const auto place = graph.calls.erase(graph.calls.begin() + ptrdiff_t(index));
  graph.calls.insert(place, calls.begin(), calls.end());
  const auto results = kept.defined();
  for (size_t i = 0; i < results.size(); ++i) {
    replace_uses(graph, results[i], renamed(plain->graph.outputs.at(i)));
  }
}

void inline_kept_calls(Graph& graph) {
  for (size_t index = 0; index < graph.calls.size();) {
    if (has_plain_equivalent(graph.calls[index])) {
      inline_call(graph, index);
    } else {
      ++index;
    }
  }
}

void drop_body(Call& call, const std::string& parameter) {
  argument_for(call, parameter) = {};
  std::erase_if(call.bodies, [&](const Body& body) { return body.parameter == parameter; });
}

void forget_plain_equivalent(Call& call) {
  const auto plain = std::ranges::find_if(call.bodies, &Body::is_plain_equivalent);
  if (plain != call.bodies.end()) drop_body(call, std::string(plain->parameter));
}

bool replace_body(Call& call, const std::string& parameter, Graph graph) {
  remove_dead_code(graph);
  if (!defines_what_it_uses(graph)) return false;
  forget_plain_equivalent(call);
  Body& body = *std::ranges::find(call.bodies, parameter, &Body::parameter);
  const auto outside = values_in(*call.argument(parameter));
  List still_outside;
  std::vector<ValueId> still_read;
  for (size_t i = 0; i < outside.size(); ++i) {
    if (std::ranges::count(graph.bases, body.reads[i], &Base::id) == 0) continue;
    still_outside.push_back({Value{outside[i]}});
    still_read.push_back(body.reads[i]);
  }
  argument_for(call, parameter) = {still_outside};
  body.reads = still_read;
  // It must print the same after it has been stored, which types are not.
  graph.types.clear();
  graph.definitions.clear();
  body.graph = std::move(graph);
  return true;
}

}  // namespace torch_reduce
