#pragma once

#include "minifier/cause/culprit.h"

namespace torch_reduce {

/// Builds the culprit's kernel in other ways, and notes the trials. Returns whether these have
/// settled whose fault it is.
bool blame_toolchain(Culprit& culprit, const Symptom& symptom, const KernelProbe& probe);

}  // namespace torch_reduce
