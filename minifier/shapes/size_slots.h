#pragma once

#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace torch_reduce {

/// In elements. Kernels treat sizes by their remainders up to this.
constexpr int64_t kWidestVector = 64;

/// A place where a graph states a size: a dim of a base, or an integer argument.
struct SizeSlot {
  bool in_base = true;
  size_t owner = 0;     ///< The index of the base or the call.
  size_t argument = 0;  ///< Of the call.
  int item = -1;        ///< The dim, or the place in a list; -1 for a lone integer.
  /// For an argument inside a kept call: at each depth, the index of a body and of a call in it.
  std::vector<std::pair<size_t, size_t>> inside;

  [[nodiscard]] int64_t& in(Graph& graph) const;
  [[nodiscard]] int64_t of(const Graph& graph) const;
  /// Names the slot by values, for the label of an edit.
  [[nodiscard]] std::string label(const Graph& graph) const;
  /// The least that it can be: 0 for an index or a padding, otherwise 1.
  [[nodiscard]] int64_t least(const Graph& graph) const;
};

/// The bases' dims, then the arguments that may be sizes.
std::vector<SizeSlot> size_slots(const Graph& graph);

}  // namespace torch_reduce
