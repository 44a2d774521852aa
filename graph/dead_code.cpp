#include "graph/dead_code.h"

#include <algorithm>

namespace torch_reduce {

std::vector<ValueId> changed_by(const Call& call) {
  auto changed = call.written();
  const auto* mean = call.argument("running_mean");
  const auto* variance = call.argument("running_var");
  const auto* training = call.argument("training");
  if (training == nullptr) training = call.argument("use_input_stats");
  if (mean != nullptr && variance != nullptr && training != nullptr &&
      *training == Argument{true}) {
    std::ranges::copy(values_in(List{*mean, *variance}), std::back_inserter(changed));
  }
  return changed;
}

void remove_dead_code(Graph& graph) {
  std::set<ValueId> live;
  std::set<int> observed_storages;
  const auto storage_of = [&](ValueId value) {
    const auto found = graph.types.find(value);
    return found == graph.types.end() ? -1 - value : found->second.storage;
  };
  const auto use = [&](ValueId value) {
    live.insert(value);
    observed_storages.insert(storage_of(value));
  };
  std::ranges::for_each(graph.outputs, use);
  for (const ValueId input : graph.inputs()) observed_storages.insert(storage_of(input));

  std::vector<Call> kept;
  for (size_t i = graph.calls.size(); i-- > 0;) {
    Call& call = graph.calls[i];
    const bool needed =
        std::ranges::any_of(call.defined(), [&](ValueId value) { return live.contains(value); }) ||
        std::ranges::any_of(changed_by(call), [&](ValueId value) {
          return observed_storages.contains(storage_of(value));
        });
    if (!needed) continue;
    std::erase_if(call.bodies,
                  [&](const Body& body) { return call.argument(body.parameter)->is_none(); });
    std::ranges::for_each(call.operands(), use);
    for (const ValueId value : call.defined()) live.insert(value);
    kept.push_back(std::move(call));
  }
  std::ranges::reverse(kept);
  graph.calls = std::move(kept);
  std::erase_if(graph.bases, [&](const Base& base) { return !live.contains(base.id); });
  std::erase_if(graph.types, [&](const auto& entry) { return !live.contains(entry.first); });
  const auto inputs = graph.inputs();
  const std::set<ValueId> is_input(inputs.begin(), inputs.end());
  std::erase_if(graph.differentiable, [&](ValueId value) { return !is_input.contains(value); });
}

}  // namespace torch_reduce
