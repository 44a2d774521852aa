#pragma once

#include "minifier/cause/culprit.h"

namespace torch_reduce {

struct ExplainRequest {
  const Failing& failing;
  UsersCall users;
  /// The other of CPU and GPU, if the machine has it.
  std::string other_device;
  /// False for a user's own oracle, which compiles as it likes.
  bool varies_compilation = true;
  const KernelProbe* probe = nullptr;
  OnCause on_cause = [](const Explanation&) {};
};

/// Varies one factor at a time. It fills `explanation` as it goes, so that an interruption
/// (Stopped) leaves what is known by then.
void explain(const ExplainRequest& request, const Target& target, GraphChecker& checker,
             Toolkit tools, Explanation& explanation);

}  // namespace torch_reduce
