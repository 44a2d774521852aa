#pragma once

#include <map>
#include <set>
#include <vector>

#include "graph/argument.h"

namespace torch_reduce {

/// An earlier call of the function. Its inputs are told by how they differ from the last call's,
/// so that every edit of those carries over.
struct Step {
  int call = 0;  ///< The first of the user's calls that it stands for.
  int times = 1;
  /// For a size of the last call's new inputs, the size that it has here.
  std::map<int64_t, int64_t> sizes;
  bool runs_backward = false;
  bool is_kept = false;  ///< Its result is read after the last call, in place of that one's.
  bool operator==(const Step&) const = default;
};

/// The calls that lead to a fault. An input that is not named here is new in each of them.
struct Steps {
  int last_call = 0;  ///< The user's; 0 for a function that needs no steps.
  std::vector<Step> earlier;
  std::set<ValueId> lasting;       ///< Inputs that are one tensor in all calls.
  std::set<ValueId> changed;       ///< Those of them that are written before the last call.
  std::map<ValueId, ValueId> fed;  ///< Inputs that are an output of the call before.
  std::set<ValueId> made;          ///< Inputs that begin as the output of another graph.
  bool accumulates = false;        ///< Gradients add up in `.grad`.

  [[nodiscard]] bool exist() const { return last_call > 0; }
  [[nodiscard]] bool is_new(ValueId input) const {
    return !lasting.contains(input) && !fed.contains(input) && !made.contains(input);
  }
  bool operator==(const Steps&) const = default;
};

}  // namespace torch_reduce
