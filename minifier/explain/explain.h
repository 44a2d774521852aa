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
  /// Many times a second, while it waits for a check.
  std::function<void()> on_waiting;
};

/// Varies one factor at a time. It fills `explanation` as it goes, so that an interruption
/// (Stopped) leaves what is known by then.
void explain(const ExplainRequest& request, const Target& target, GraphChecker& checker,
             Toolkit tools, Explanation& explanation);

/// Makes the checks of an explanation until `is_enough`, so that the checker knows their outcomes
/// when `explain` asks.
void explain_ahead(ExplainRequest request, const Target& target, GraphChecker& checker,
                   Toolkit tools, const std::function<bool()>& is_enough);

}  // namespace torch_reduce
