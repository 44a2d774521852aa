#pragma once

// Sizes that a fault needs related. Here a graph is only its sizes, one for each axis.

#include <functional>
#include <optional>
#include <vector>

#include "graph/argument.h"

namespace torch_reduce {

/// One size must be a multiple of another.
struct Tie {
  size_t axis = 0;
  size_t parent = 0;
  bool is_fixed = true;  ///< The ratio must stay as it is, which is 1 for equal sizes.
};

/// A size, and those that must follow it.
struct Relation {
  size_t lead = 0;
  std::vector<Tie> ties;   ///< Parents first.
  int64_t other_lead = 0;  ///< Another size of the lead, at which the fault was seen as well.

  /// With one size changed. Those that are tied to it keep their ratios.
  [[nodiscard]] Sizes with(Sizes sizes, size_t axis, int64_t size) const;
};

/// Whether the fault shows at those sizes; nothing if they cannot be tried.
using FailsAt = std::function<std::optional<bool>(const Sizes&)>;

/// For each of `leads`, the sizes that bring the fault back by moving with it, when moving it alone
/// has lost the fault. Equal values are no evidence, so a size that is free costs one check.
std::vector<Relation> find_relations(const Sizes& failing, std::vector<size_t> leads,
                                     const FailsAt& fails);

}  // namespace torch_reduce
