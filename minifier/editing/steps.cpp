#include "minifier/editing/steps.h"

#include <algorithm>
#include <utility>

namespace torch_reduce {
namespace {

/// What has become of a size of the new inputs; 0 if none has it any more.
int64_t successor(int64_t size, const Graph& graph, const Types& before) {
  int64_t moved = 0;
  for (const ValueId input : graph.inputs()) {
    if (!graph.steps.is_new(input)) continue;
    const Sizes& is = graph.type(input).sizes;
    const auto old = before.find(input);
    const bool has_same_rank = old != before.end() && old->second.sizes.size() == is.size();
    const Sizes& was = has_same_rank ? old->second.sizes : is;
    for (size_t dim = 0; dim < is.size(); ++dim) {
      if (was[dim] == size && (moved == 0 || is[dim] == size)) moved = is[dim];
    }
  }
  return moved;
}

/// Where an edit has replaced the output that was fed back, another of its type serves.
void refeed(Graph& graph) {
  Steps& steps = graph.steps;
  for (const auto& [input, output] : std::exchange(steps.fed, {})) {
    const auto fits = [&](ValueId value) {
      return graph.type(value).sizes == graph.type(input).sizes &&
             graph.type(value).dtype == graph.type(input).dtype;
    };
    auto source = std::ranges::find(graph.outputs, output);
    if (source == graph.outputs.end() || !fits(*source)) {
      source = std::ranges::find_if(graph.outputs, fits);
    }
    if (source != graph.outputs.end() && *source != input) {
      steps.fed[input] = *source;
    } else {
      steps.lasting.insert(input);
    }
  }
}

}  // namespace

void rename_input(Steps& steps, ValueId from, ValueId to) {
  for (auto* values : {&steps.lasting, &steps.changed, &steps.made}) {
    if (values->erase(from) > 0) values->insert(to);
  }
  if (const auto fed = steps.fed.extract(from)) steps.fed[to] = fed.mapped();
}

void follow_edit(Graph& graph, const Types& before) {
  Steps& steps = graph.steps;
  if (!steps.exist()) return;
  const auto inputs = graph.inputs();
  const auto is_gone = [&](ValueId value) { return std::ranges::count(inputs, value) == 0; };
  for (auto* values : {&steps.lasting, &steps.changed, &steps.made})
    std::erase_if(*values, is_gone);
  std::erase_if(steps.fed, [&](const auto& entry) { return is_gone(entry.first); });
  refeed(graph);
  for (Step& step : steps.earlier) {
    for (const auto& [last, earlier] : std::exchange(step.sizes, {})) {
      const int64_t moved = successor(last, graph, before);
      if (moved > 0 && moved != earlier) step.sizes.emplace(moved, earlier);
    }
  }
}

}  // namespace torch_reduce
