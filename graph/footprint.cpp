#include "graph/footprint.h"

#include <algorithm>

#include "graph/dtype.h"

namespace torch_reduce {
namespace {

constexpr int64_t kHeavyBytes = 64 << 20;
constexpr int64_t kLeastLateBytes = 1 << 20;
/// A compared tensor is held from several runs, with its allowances, some of them in fp64.
constexpr int64_t kBytesPerComparedElement = 64;
/// An operand and a result in fp64, and as much again to tell whether the op only moves elements.
constexpr int64_t kBytesPerPassingElement = 24;

}  // namespace

int64_t bytes_of(const Base& base) {
  return element_count(base.sizes) * dtype_named(base.dtype).bytes;
}

int64_t input_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const auto& base : graph.bases) bytes += bytes_of(base);
  return bytes;
}

int64_t stored_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const auto& base : graph.bases) {
    if (base.fill.kind == Fill::Kind::stored) bytes += bytes_of(base);
  }
  return bytes;
}

bool is_heavy(const Graph& graph) {
  return stored_bytes(graph) > kHeavyBytes;
}

bool is_loaded_late(const Base& base) {
  // Random fills must be drawn in their order.
  return base.fill.kind == Fill::Kind::stored && bytes_of(base) >= kLeastLateBytes;
}

int64_t most_bytes_after_edit(const Graph& graph) {
  constexpr int64_t kForLibraries = int64_t{4} << 30;
  // Probes and explanations enlarge sizes, and widen dtypes.
  constexpr int64_t kGrowth = 16;
  int64_t bytes = stored_bytes(graph);
  for (const auto& [value, type] : graph.types) {
    bytes += type.elements() * dtype_named(type.dtype).bytes;
  }
  return kForLibraries + (kGrowth * bytes);
}

int64_t bytes_to_check(const Graph& graph) {
  int64_t bytes = input_bytes(graph);
  int64_t largest = 0;
  for (const auto& [value, type] : graph.types) {
    largest = std::max(largest, type.elements());
    if (type.requires_grad) bytes += type.elements() * int64_t{sizeof(double)};
  }
  for (const ValueId output : graph.outputs) {
    bytes += graph.type(output).elements() * kBytesPerComparedElement;
  }
  for (const ValueId input : graph.differentiable) {
    bytes += graph.type(input).elements() * kBytesPerComparedElement;
  }
  return bytes + (largest * kBytesPerPassingElement);
}

}  // namespace torch_reduce
