#include "minifier/editing/selection.h"

#include <algorithm>

#include "graph/dead_code.h"
#include "graph/inputs.h"
#include "graph/python/literal.h"
#include "minifier/editing/rewrite.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

bool is_view(const Graph& graph, const Call& call) {
  const auto operands = call.operands();
  return !operands.empty() && call.written().empty() &&
         std::ranges::all_of(call.defined(), [&](ValueId result) {
           return graph.type(result).storage == graph.type(operands[0]).storage;
         });
}

/// For each storage, the last selected call that writes to it.
std::map<int, size_t> last_writes(const Graph& graph, const Selection& keep) {
  std::map<int, size_t> writes;
  for (size_t i = 0; i < keep.size(); ++i) {
    if (!keep[i]) continue;
    for (const ValueId target : changed_by(graph.calls[i])) {
      writes[graph.type(target).storage] = i;
    }
  }
  return writes;
}

std::vector<ValueId> outputs_of(const Graph& graph, const Selection& keep, Results results) {
  std::set<ValueId> wanted(graph.outputs.begin(), graph.outputs.end());
  std::set<ValueId> read_inside;
  for (size_t i = graph.first_op(); i < keep.size(); ++i) {
    for (const ValueId operand : graph.calls[i].operands()) {
      if (keep[i]) read_inside.insert(operand);
      if (!keep[i] && results != Results::outputs) wanted.insert(operand);
    }
  }
  const auto writes = last_writes(graph, keep);
  std::vector<ValueId> outputs;
  for (size_t i = graph.first_op(); i < keep.size(); ++i) {
    if (!keep[i]) continue;
    for (const ValueId value : graph.calls[i].defined()) {
      // A view, or a tensor that is overwritten later, would take the blame for another call.
      const auto write = writes.find(graph.type(value).storage);
      const bool tells =
          !is_view(graph, graph.calls[i]) && (write == writes.end() || write->second <= i);
      const bool is_shown = results == Results::all && (tells || !read_inside.contains(value));
      if (wanted.contains(value) || is_shown) outputs.push_back(value);
    }
  }
  return outputs;
}

/// Records the probed values and defines them as inputs of `edited`.
bool feed(Graph& edited, const Graph& original, const std::vector<Probe>& probes,
          const std::vector<ValueId>& names, Toolkit tools) {
  if (probes.empty()) return true;
  auto evaluation = tools.evaluator.evaluate(original, probes);
  if (evaluation.failure) return false;
  std::set<int> written;
  for (const auto& call : edited.calls) {
    for (const ValueId target : call.written()) written.insert(edited.type(target).storage);
  }
  for (size_t i = 0; i < probes.size(); ++i) {
    Recorded& recorded = evaluation.recorded.at(i);
    recorded.id = names[i];
    recorded.type.storage = edited.type(names[i]).storage;
    // Autograd forbids writing to a leaf.
    if (written.contains(recorded.type.storage)) recorded.type.requires_grad = false;
  }
  add_inputs(edited, evaluation.recorded, tools.store);
  return true;
}

}  // namespace

std::optional<Graph> keep_only(const Graph& graph, const Selection& keep, Results results,
                               Toolkit tools) {
  Graph edited = graph;
  edited.outputs = outputs_of(graph, keep, results);
  edited.calls.resize(graph.first_op());
  std::set<ValueId> outside;  // Known before the function starts.
  for (const auto& base : graph.bases) outside.insert(base.id);
  std::vector<Call> kept;
  for (size_t i = 0; i < keep.size(); ++i) {
    Call call = graph.calls[i];
    // A removed view of an input moves in front of the function, and so still shares its memory.
    const bool moves_out =
        !keep[i] && is_view(graph, call) && !graph.type(call.operands()[0]).requires_grad &&
        std::ranges::all_of(call.operands(),
                            [&](ValueId operand) { return outside.contains(operand); });
    if (call.makes_input || moves_out) {
      for (const ValueId view : call.defined()) outside.insert(view);
    }
    if (call.makes_input) continue;
    if (moves_out) {
      call.makes_input = true;
      call.context = {};
      edited.calls.push_back(std::move(call));
    } else if (keep[i]) {
      kept.push_back(std::move(call));
    }
  }
  std::ranges::move(kept, std::back_inserter(edited.calls));

  std::vector<Probe> probes;
  std::vector<ValueId> names;
  for (size_t i = graph.first_op(); i < keep.size(); ++i) {
    if (!keep[i]) continue;
    for (const ValueId operand : graph.calls[i].operands()) {
      if (!outside.insert(operand).second) continue;
      probes.push_back({operand, i});
      names.push_back(operand);
    }
    for (const ValueId result : graph.calls[i].defined()) outside.insert(result);
  }
  if (!feed(edited, graph, probes, names, tools)) return std::nullopt;
  return edited;
}

Selection first_of_each_kind(const Graph& graph) {
  const auto producers = graph.producers();
  const Naming by_type{.value = [&](ValueId value) {
    const TensorType& type = graph.type(value);
    const auto producer = producers.find(value);
    const auto source = producer == producers.end() ? "" : graph.calls[producer->second].op->name;
    return join({source, type.dtype, python_argument(integer_list(type.sizes), {}),
                 python_argument(integer_list(type.strides), {})},
                " ");
  }};
  std::set<std::string> seen;
  Selection keep;
  for (const auto& call : graph.calls) {
    const auto kind =
        call.op->name + call.op->overload + python_argument({call.arguments}, by_type);
    keep.push_back(!call.makes_input && seen.insert(kind).second);
  }
  return keep;
}

Selection first_of_each_op(const Graph& graph) {
  std::set<std::string> seen;
  Selection keep;
  for (const auto& call : graph.calls) {
    keep.push_back(!call.makes_input && seen.insert(call.op->name + call.op->overload).second);
  }
  return keep;
}

std::vector<Selection> segments(const Graph& graph, int64_t most_elements) {
  std::vector<Selection> found;
  int64_t room = 0;
  for (size_t i = graph.first_op(); i < graph.calls.size(); ++i) {
    const Call& call = graph.calls[i];
    int64_t elements = 0;
    for (const ValueId result : call.defined()) elements += graph.type(result).elements();
    if (is_view(graph, call)) elements = 0;
    if (found.empty() || (elements > 0 && elements > room)) {
      found.emplace_back(graph.calls.size(), false);
      room = most_elements;
    }
    found.back()[i] = true;
    room -= elements;
  }
  return found;
}

Graph chained(const Graph& graph, const Selection& keep) {
  const auto form_of = [&](ValueId value) {
    const TensorType& type = graph.type(value);
    return std::tuple{type.dtype, type.device, type.sizes, type.strides};
  };
  std::map<decltype(form_of(0)), ValueId> latest;
  std::map<ValueId, ValueId> stand_ins;
  std::set<ValueId> unread;
  Graph edited = graph;
  edited.calls.resize(graph.first_op());
  for (size_t i = graph.first_op(); i < keep.size(); ++i) {
    Call call = graph.calls[i];
    const auto results = call.defined();
    const auto has_stand_in = [&](ValueId result) { return latest.contains(form_of(result)); };
    if (!keep[i] && std::ranges::all_of(results, has_stand_in)) {
      for (const ValueId result : results) stand_ins[result] = latest[form_of(result)];
      continue;
    }
    for (const ValueId operand : call.operands()) {
      if (stand_ins.contains(operand)) replace_operand(call, operand, stand_ins[operand]);
    }
    for (const ValueId operand : call.operands()) unread.erase(operand);
    for (const ValueId result : results) latest[form_of(result)] = result;
    unread.insert(results.begin(), results.end());
    edited.calls.push_back(std::move(call));
  }
  for (const ValueId output : graph.outputs) {
    unread.insert(stand_ins.contains(output) ? stand_ins[output] : output);
  }
  edited.outputs.assign(unread.begin(), unread.end());
  return edited;
}

std::optional<Graph> isolate(const Graph& graph, const Selection& keep, Toolkit tools) {
  Graph edited = graph;
  edited.calls.resize(graph.first_op());
  edited.outputs.clear();
  const auto producers = graph.producers();
  ValueId next_id = graph.unused_id();
  std::vector<Probe> probes;
  std::vector<ValueId> names;
  for (size_t i = graph.first_op(); i < keep.size(); ++i) {
    Call call = graph.calls[i];
    if (!keep[i] || is_view(graph, call)) continue;
    for (const ValueId operand : graph.calls[i].operands()) {
      const auto producer = producers.find(operand);
      if (producer == producers.end() || producer->second < graph.first_op()) continue;
      probes.push_back({operand, i});
      names.push_back(next_id++);
      edited.types[names.back()] = graph.type(operand);
      edited.types[names.back()].storage = -1 - names.back();
      replace_operand(call, operand, names.back());
    }
    std::ranges::copy(call.defined(), std::back_inserter(edited.outputs));
    edited.calls.push_back(std::move(call));
  }
  if (!feed(edited, graph, probes, names, tools)) return std::nullopt;
  return edited;
}

std::optional<Graph> with_reductions_exposed(const Graph& graph) {
  Graph edited = graph;
  for (size_t i = graph.first_op(); i < graph.calls.size(); ++i) {
    const Call& call = graph.calls[i];
    const auto operands = call.operands();
    if (operands.size() != 1 || is_view(graph, call)) continue;
    for (const ValueId result : call.defined()) {
      if (graph.type(result).elements() < graph.type(operands[0]).elements() &&
          std::ranges::count(graph.outputs, result) == 0) {
        edited.outputs.push_back(result);
      }
    }
  }
  if (edited.outputs == graph.outputs) return std::nullopt;
  return edited;
}

std::vector<size_t> calls_that_write(const Graph& graph, ValueId tensor) {
  std::vector<size_t> calls;
  for (size_t i = graph.calls.size(); i-- > graph.first_op();) {
    if (std::ranges::any_of(changed_by(graph.calls[i]), [&](ValueId target) {
          return graph.type(target).storage == graph.type(tensor).storage;
        })) {
      calls.push_back(i);
    }
  }
  return calls;
}

std::vector<size_t> calls_leading_to(const Graph& graph, std::vector<size_t> last) {
  const auto producers = graph.producers();
  std::set<size_t> seen(last.begin(), last.end());
  for (size_t next = 0; next < last.size(); ++next) {
    for (const ValueId operand : graph.calls[last[next]].operands()) {
      const auto producer = producers.find(operand);
      if (producer != producers.end() && seen.insert(producer->second).second) {
        last.push_back(producer->second);
      }
    }
  }
  return last;
}

}  // namespace torch_reduce
