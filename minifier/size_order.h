#pragma once

#include <compare>
#include <cstdint>

#include "graph/graph.h"
#include "graph/store.h"

namespace torch_reduce {

/// How large a graph is. An edit is tried only if it lowers this, compared field by field, so
/// a reduction ends.
struct GraphSize {
  int64_t kept = 0;  ///< Calls with definitions, and their bodies.
  int64_t ops = 0;
  int64_t body_ops = 0;
  int64_t earlier_calls = 0;
  int64_t elements = 0;        ///< Of the inputs.
  int64_t storage = 0;         ///< Behind the inputs.
  int64_t inner_elements = 0;  ///< Of the calls' results.
  int64_t layouts = 0;         ///< View steps, and inputs that share a base.
  int64_t tensors = 0;         ///< Inputs, outputs and operands.
  int64_t dimensions = 0;
  int64_t effects = 0;     ///< Writes in place, contexts, requires_grad, size expressions, and
                           ///< whatever sets an earlier call apart.
  int64_t dtypes = 0;      ///< Distance from float32 and int64.
  int64_t arguments = 0;   ///< Those not at their default, and settings.
  int64_t magnitudes = 0;  ///< Of integer arguments, and of the sizes in earlier calls.
  int64_t values = 0;      ///< What it takes to write the inputs' elements.
  int64_t exact_spellings = 0;

  auto operator<=>(const GraphSize&) const = default;
};

/// The graph must have fresh types.
GraphSize size_of(const Graph& graph, const Store& store);

}  // namespace torch_reduce
