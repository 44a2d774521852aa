#pragma once

#include "minifier/explain/explanation.h"
#include "minifier/source/form.h"

namespace torch_reduce {

/// Finds the first stage of the compiler that fails, and which options, sizes and devices matter.
/// Throws Stopped; the explanation then has what was found so far.
void explain_source(const FailingSource& failing, SourceOracle& oracle, search::Checker& checker,
                    const std::stop_token& stop, Explanation& explanation);

}  // namespace torch_reduce
