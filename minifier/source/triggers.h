#pragma once

#include "minifier/explain/explanation.h"
#include "minifier/source/form.h"

namespace torch_reduce {

struct SourceToExplain {
  const FailingSource& failing;
  std::vector<std::string> users_facts;
  std::string reproducer;  ///< If there is one. Each trial gets its variation.
  OnCause on_cause;
};

/// The first stage that fails, and what else the fault needs. Throws Stopped.
void explain_source(const SourceToExplain& source, SourceOracle& oracle, search::Checker& checker,
                    const std::stop_token& stop, Explanation& explanation);

}  // namespace torch_reduce
