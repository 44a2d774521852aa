#include "minifier/shapes/shrinking.h"

namespace torch_reduce {
namespace {

/// The wrong tensor, and the index of its worst element.
std::optional<std::pair<ValueId, Sizes>> wrong_element(const PassContext& context) {
  const auto& difference = context.symptom.difference;
  if (!difference || difference->worst.empty()) return std::nullopt;
  const Graph& graph = context.test_case;
  auto tensors = difference->section == Section::outputs ? graph.outputs : graph.inputs();
  if (difference->section == Section::gradients) {
    std::erase_if(tensors, [&](ValueId input) { return !graph.type(input).requires_grad; });
  }
  const ValueId wrong = tensors.at(difference->position);
  if (difference->section != Section::inputs) return std::pair{wrong, difference->worst};
  // A mutation is found by its place in the storage.
  const Base& base = graph.base_of(wrong);
  Sizes index = contiguous_strides(base.sizes);
  for (size_t dim = 0; dim < index.size(); ++dim) {
    index[dim] = difference->worst[0] / index[dim] % base.sizes[dim];
  }
  return std::pair{base.id, index};
}

}  // namespace

std::set<int64_t> smaller_sizes(int64_t size, int64_t least) {
  std::set<int64_t> sizes = {least, 1, 2, 3};
  for (int64_t power = 4; power <= size; power *= 2) {
    sizes.insert({power, power + 1});
    if (power <= kWidestVector) sizes.insert({power - 1, size % power, (size % power) + power});
  }
  // Between the last of those and the size itself, bisect; for large sizes, only roughly.
  for (int64_t step = size / 2; step > 0 && (size <= 256 || step >= size / 8); step /= 2) {
    sizes.insert(size - step);
  }
  std::erase_if(sizes, [&](int64_t other) { return other < least || other >= size; });
  return sizes;
}

bool is_only_halved(const Symptom& symptom) {
  constexpr int kMostRunsForEverySize = 300;
  return runs_to_show(symptom) > kMostRunsForEverySize;
}

Graph around_wrong_element(const PassContext& context, const Sketch& sketch) {
  const auto wrong = wrong_element(context);
  if (!wrong) return sketch.realise();
  const Sizes& was = context.test_case.type(wrong->first).sizes;
  const Sizes& is = sketch.types().at(wrong->first).sizes;
  return sketch.realise([&](size_t base, int dim) -> int64_t {
    const Sizes& sizes = context.test_case.bases[base].sizes;
    const auto moved_alike = [&](ptrdiff_t other) {
      return other >= 0 && other < std::ssize(was) && was.size() == is.size() &&
             was[other] == sizes[dim] && is[other] != was[other];
    };
    const ptrdiff_t aligned = std::ssize(was) - std::ssize(sizes) + dim;
    if (moved_alike(aligned)) return wrong->second[aligned];
    for (ptrdiff_t other = 0; other < std::ssize(was); ++other) {
      if (moved_alike(other)) return wrong->second[other];
    }
    return 0;
  });
}

}  // namespace torch_reduce
