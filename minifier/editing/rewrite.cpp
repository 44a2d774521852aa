#include "minifier/editing/rewrite.h"

#include <algorithm>

#include "graph/dead_code.h"
#include "graph/inputs.h"
#include "minifier/editing/steps.h"
#include "support/text.h"

namespace torch_reduce {

void replace_operand(Call& call, ValueId from, ValueId to) {
  for (auto& argument : call.arguments) {
    walk(argument, [&](Argument& part) {
      if (auto* value = part.as<Value>(); value != nullptr && value->id == from) value->id = to;
    });
  }
}

void replace_uses(Graph& graph, ValueId from, ValueId to) {
  for (auto& call : graph.calls) replace_operand(call, from, to);
  std::ranges::replace(graph.outputs, from, to);
}

std::string label_of(const Call& call) {
  const auto defined = call.defined();
  if (!defined.empty()) return "%" + std::to_string(defined[0]);
  if (call.operands().empty()) return call.op->base_name();
  return call.op->base_name() + " of %" + std::to_string(call.operands().at(0));
}

Edit edit_in_place(const Graph& graph, std::string label, std::function<void(Graph&)> change) {
  return {std::move(label), [&graph, change = std::move(change)] {
            Graph edited = graph;
            change(edited);
            return edited;
          }};
}

std::optional<Graph> validated(Graph graph, Evaluator& evaluator) {
  remove_dead_code(graph);
  if (graph.op_count() == 0) return std::nullopt;
  const Types before = graph.steps.exist() ? graph.types : Types{};
  auto typed = evaluator.typed(std::move(graph));
  if (!typed) return std::nullopt;
  // Only now is it known which values share memory.
  remove_dead_code(*typed);
  follow_edit(*typed, before);
  return typed->op_count() > 0 ? typed : std::nullopt;
}

std::optional<Graph> with_layout(const Graph& graph, ValueId input, const Sizes& strides,
                                 int64_t offset, Toolkit tools) {
  auto evaluation = tools.evaluator.evaluate(graph, {{input, graph.first_op()}});
  if (evaluation.failure || graph.type(input).elements() == 0) return std::nullopt;
  Recorded recorded = evaluation.recorded.at(0);
  TensorType& type = recorded.type;
  const TensorData old_storage(dtype_named(type.dtype), {type.storage_elements},
                               read_file(tools.store.path(recorded.file)));
  const auto elements = old_storage.gather(type.sizes, type.strides, type.offset);

  type.strides = strides;
  type.offset = offset;
  type.storage = -1;
  type.storage_elements = offset + 1;
  for (size_t dim = 0; dim < strides.size(); ++dim) {
    if (type.sizes[dim] == 1) continue;
    type.storage_elements =
        std::max(type.storage_elements, offset + (type.sizes[dim] * strides[dim]));
  }
  recorded.file = tools.store.put(elements.scatter(type.storage_elements, strides, offset).bytes());
  recorded.id = graph.unused_id();
  recorded.role = graph.base_of(input).role;
  recorded.name = graph.base_of(input).name;

  Graph edited = graph;
  for (size_t i = edited.first_op(); i < edited.calls.size(); ++i) {
    replace_operand(edited.calls[i], input, recorded.id);
  }
  std::ranges::replace(edited.outputs, input, recorded.id);
  rename_input(edited.steps, input, recorded.id);
  add_inputs(edited, {recorded}, tools.store);
  // The new base takes the old one's place, so that the inputs keep their order and names.
  const auto old_base = std::ranges::find(edited.bases, graph.base_of(input).id, &Base::id);
  std::rotate(old_base, edited.bases.end() - 1, edited.bases.end());
  return edited;
}

void set_dtype(Base& base, const std::string& dtype, const Store& store) {
  if (base.fill.kind == Fill::Kind::stored) {
    if (!dtype_named(base.dtype).is_real() || !dtype_named(dtype).is_real()) return;
    base.fill = store.fill_with(store.read(base).cast(dtype_named(dtype)));
  }
  base.dtype = dtype;
}

void replace_dtype(Graph& graph, const std::string& from, const std::string& to,
                   const Store& store) {
  for (auto& base : graph.bases) {
    if (base.dtype == from) set_dtype(base, to, store);
  }
  for (auto& call : graph.calls) {
    std::ranges::replace(call.arguments, Argument{Constant{Constant::Kind::dtype, from}},
                         Argument{Constant{Constant::Kind::dtype, to}});
    for (auto& body : call.bodies) replace_dtype(body.graph, from, to, store);
  }
}

bool has_out_of_place_form(const Call& call) {
  // `copy` and `fill` without their underscore are nothing that people write.
  const auto name = call.op->base_name();
  return name.ends_with('_') && name != "copy_" && name != "fill_" && !call.written().empty();
}

void make_out_of_place(Call& call) {
  Op op = *call.op;
  op.name.pop_back();
  op.parameters[0].written = false;
  call.op = std::make_shared<const Op>(std::move(op));
}

void spell_readably(Graph& graph) {
  for (auto& call : graph.calls) {
    call.readable = true;
    for (auto& body : call.bodies) {
      if (!body.is_plain_equivalent()) spell_readably(body.graph);
    }
  }
}

bool is_axis(const Parameter& parameter) {
  const auto& name = parameter.name;
  return name.starts_with("dim") || name.ends_with("_dim") || name.starts_with("axis") ||
         name == "source" || name == "destination";
}

bool needs_distinct_elements(const Graph& graph) {
  static const std::set<std::string> ops = {"sort",
                                            "argsort",
                                            "msort",
                                            "searchsorted",
                                            "topk",
                                            "kthvalue",
                                            "median",
                                            "nanmedian",
                                            "mode",
                                            "put",
                                            "put_",
                                            "scatter",
                                            "scatter_",
                                            "index_copy",
                                            "index_copy_",
                                            "index_put",
                                            "index_put_",
                                            "_index_put_impl_",
                                            "_unsafe_index_put"};
  return std::ranges::any_of(graph.calls,
                             [](const Call& call) { return ops.contains(call.op->base_name()); });
}

}  // namespace torch_reduce
