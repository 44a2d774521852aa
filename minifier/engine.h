#pragma once

#include <functional>
#include <vector>

#include "minifier/checker.h"
#include "minifier/pass.h"
#include "minifier/size_order.h"

namespace torch_reduce {

/// A program, and how it shows the fault.
struct Failing {
  Program program;
  Symptom symptom;
};

struct EngineEvents {
  std::function<void(const Pass&)> on_pass;
  /// With the pass whose edit was accepted.
  std::function<void(const Failing&, const Pass&)> on_smaller;
  /// Many times a second, for as long as the search waits for a check.
  std::function<void()> on_waiting;
};

/// The target with as many runs, and as clean a worker, as it takes to see that symptom again.
Target target_for(const Symptom& symptom, Target target);

/// Applies the passes' edits until none keeps the fault. Of the edits that do, the first in the
/// pass's order wins, so the result does not depend on how many are checked at once.
class Engine {
 public:
  Engine(Checker& checker, Toolkit tools, Target target, EngineEvents events = {});

  /// Throws Stopped; `on_smaller` has then seen the best so far.
  Failing reduce(Failing start, std::span<const Pass> passes = all_passes());

 private:
  struct Attempt;

  /// Whether the pass made the program smaller.
  bool sweep(const Pass& pass);
  std::optional<Failing> first_success(const Pass& pass, std::set<std::string>& refused);
  Attempt begin(const Edit& edit, const ProgramSize& limit);
  std::optional<Symptom> conclude(const Attempt& attempt, const Pass& pass);

  Checker& checker_;
  Toolkit tools_;
  Target target_;
  EngineEvents events_;
  Symptom wanted_;
  Failing best_;
};

}  // namespace torch_reduce
