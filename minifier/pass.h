#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "graph/evaluator.h"
#include "graph/store.h"
#include "oracles/outcome.h"

namespace torch_reduce {

/// What an edit may use to build its result.
struct Toolkit {
  Evaluator& evaluator;
  const Store& store;
};

/// What a pass sees. It outlives the edits that the pass lists.
struct Situation {
  const Program& program;  ///< With fresh types.
  const Symptom& symptom;  ///< Where the program goes wrong; a hint, to be verified.
  Toolkit tools;
  /// The labels of this pass's edits that have lost the fault so far.
  const std::set<std::string>& refused;
};

struct Edit {
  /// Names the change by values, so that it is known again after other edits.
  std::string label;
  /// The result may be invalid, no smaller, or have dead code: the engine sees to all three.
  std::function<std::optional<Program>()> apply;
};
using Edits = std::vector<Edit>;

struct Pass {
  std::string_view name;
  /// The most promising first.
  Edits (*list_edits)(const Situation&);
  /// It changes what the remaining ops compute on, not which ops remain.
  bool changes_tensors = false;
};

/// In the order in which they run.
std::span<const Pass> all_passes();
/// The first of those, which end with the last that removes ops.
std::span<const Pass> passes_for_ops();

}  // namespace torch_reduce
