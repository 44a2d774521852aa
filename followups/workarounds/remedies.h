#pragma once

#include "report/findings.h"
#include "support/installation.h"

namespace torch_reduce {

// Against rounding.
Remedy tf32_remedy();
Remedy precision_casts_remedy();
Remedy float32_remedy(const std::vector<std::string>& modules, const Installation& installation);

/// For the op in which the op check has found a fault, the smallest change first.
std::vector<Remedy> eager_remedies(const InitialCheck& check, const Installation& installation);

/// With lines to paste into any program.
Workaround as_workaround(const Remedy& remedy);

}  // namespace torch_reduce
