#pragma once

#include <optional>

#include "minifier/head_start.h"

namespace torch_reduce {

struct Diagnosis {
  Outcome outcome;
  /// For a mismatch. It is a part of the model if the model's own noise hides the fault.
  std::optional<Failing> failing;
};

/// Whether the source tells if the model ran under no_grad. A saved model does not.
enum class GradMode : uint8_t { unknown, known };

/// The verdict on a whole model. It tries the forms in which the user may have compiled it, and
/// looks for a fault behind loud noise. Throws Error if the model cannot be checked.
/// With `head_start`, idle jobs begin its reduction.
Diagnosis diagnose(const Graph& model, GradMode grad_mode, Target target, GraphChecker& checker,
                   Toolkit tools, const std::optional<HeadStart>& head_start = {});

/// The first and by far the quickest of those looks behind noise: one call of each kind.
Diagnosis diagnose_distinct_calls(const Graph& model, const Target& target, GraphChecker& checker,
                                  Toolkit tools);

}  // namespace torch_reduce
