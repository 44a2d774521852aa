#pragma once

#include <optional>

#include "minifier/engine.h"

namespace torch_reduce {

struct Diagnosis {
  Outcome outcome;
  /// For a mismatch. It is a part of the model if the model's own noise hides the fault.
  std::optional<Failing> failing;
};

/// The verdict on a whole model. It tries the forms in which the user may have compiled it, and
/// looks for a fault behind loud noise. Throws Error if the model cannot be checked.
Diagnosis diagnose(const Program& model, Target target, Checker& checker, Toolkit tools);

}  // namespace torch_reduce
