#pragma once

#include "minifier/cause/culprit.h"

namespace torch_reduce {

/// Builds the culprit's C++ kernel in other ways, and notes the trials. Returns whether these have
/// settled whose fault it is.
bool blame_cxx_toolchain(Culprit& culprit, const Symptom& symptom, const KernelProbe& probe);

/// What other builds of a Triton kernel point to.
struct Lead {
  Layer layer;
  std::string decision;
};

/// Builds the culprit's Triton kernel in other ways, from the bottom up, and notes the trials.
std::optional<Lead> try_triton_builds(Culprit& culprit, const Inspection& found,
                                      const Symptom& symptom, const KernelProbe& probe);

}  // namespace torch_reduce
