#include "graph/inputs.h"

#include <algorithm>

#include "graph/dead_code.h"
#include "graph/views.h"
#include "support/error.h"

namespace torch_reduce {
namespace {

bool is_channels_last(const TensorType& type) {
  const size_t rank = type.sizes.size();
  if (rank < 4 || rank > 5 || type.storage_elements != type.elements()) return false;
  Sizes stored = type.sizes;
  std::rotate(stored.begin() + 1, stored.begin() + 2, stored.end());
  Sizes strides = contiguous_strides(stored);
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return type.strides == strides && strides != contiguous_strides(type.sizes);
}

/// Adds one base for values that share a storage.
void add_sharers(Graph& graph, const std::vector<const Recorded*>& sharers, const Store& store,
                 ValueId& next_id) {
  const Recorded& first = *sharers.front();
  std::vector<Layout> layouts;
  layouts.reserve(sharers.size());
  for (const auto* sharer : sharers) layouts.push_back(infer_layout(sharer->type));
  const auto simplest =
      std::ranges::min_element(layouts, {}, [](const Layout& layout) { return layout.ops.size(); });
  Base base{.dtype = first.type.dtype,
            .device = first.type.device,
            .sizes = simplest->base_sizes,
            .fill = {.kind = Fill::Kind::stored, .file = first.file},
            .role = first.role,
            .name = first.name};
  if (sharers.size() == 1 && is_channels_last(first.type)) {
    base.fill = store.fill_with(store.read(base).gather(first.type.sizes, first.type.strides, 0));
    base.sizes = first.type.sizes;
    layouts[0] = {base.sizes, {channels_last_op(base.sizes.size())}};
  }
  base.id = simplest->ops.empty() ? sharers[simplest - layouts.begin()]->id : next_id++;
  graph.types[base.id] = first.type;
  for (size_t i = 0; i < sharers.size(); ++i) {
    const Recorded& sharer = *sharers[i];
    auto& [base_sizes, ops] = layouts[i];
    if (sharer.id != base.id) {
      if (base_sizes != base.sizes || ops.empty()) {
        ops.insert(ops.begin(), {"view", {integer_list(base_sizes)}});
      }
      add_view_ops(graph, base.id, ops, sharer.id, next_id);
    }
    graph.types[sharer.id] = sharer.type;
    if (sharer.type.requires_grad) graph.differentiable.insert(sharer.id);
  }
  graph.bases.push_back(std::move(base));
}

}  // namespace

void add_inputs(Graph& graph, const std::vector<Recorded>& recorded, const Store& store) {
  ValueId next_id = graph.unused_id();
  std::map<std::pair<int, std::string>, size_t> group_of;
  std::vector<std::vector<const Recorded*>> groups;
  for (const auto& value : recorded) {
    next_id = std::max(next_id, value.id + 1);
    const auto [entry, is_new] =
        group_of.emplace(std::pair{value.type.storage, value.type.dtype}, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(&value);
  }
  for (const auto& sharers : groups) add_sharers(graph, sharers, store, next_id);
}

Graph assemble(Capture capture, const Store& store, Evaluator& evaluator) {
  Graph graph = std::move(capture.graph);
  add_inputs(graph, capture.inputs, store);
  auto evaluation = evaluator.evaluate(graph, {});
  if (const auto& failure = evaluation.failure) {
    if (failure->is_out_of_memory) {
      throw Error("torch-reduce has too little memory to run the model: " + failure->message,
                  Cause::out_of_memory);
    }
    throw Error("the captured model does not run: " + failure->message);
  }
  graph.types = std::move(evaluation.types);
  remove_dead_code(graph);
  return graph;
}

}  // namespace torch_reduce
