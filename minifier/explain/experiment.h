#pragma once

#include <optional>
#include <string>
#include <vector>

#include "minifier/explain/explanation.h"
#include "minifier/explain/users_call.h"
#include "minifier/graph_form.h"

namespace torch_reduce {

/// Checks variations against one symptom, for any number of threads.
class Experiment {
 public:
  Experiment(GraphChecker& checker, Toolkit tools, const Target& target, Symptom symptom,
             UsersCall users = {});

  [[nodiscard]] Toolkit tools() const { return tools_; }
  [[nodiscard]] int jobs() const { return checker_.jobs(); }
  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] const Symptom& symptom() const { return symptom_; }
  [[nodiscard]] const UsersCall& users() const { return users_; }

  /// Side by side. One trial for each variation.
  std::vector<Trial> run(const std::vector<Variation>& variations);
  Outcome outcome_of(const Graph& graph, const Target& target);
  [[nodiscard]] Trial::Result result_of(const Outcome& outcome) const;

 private:
  GraphChecker& checker_;
  Toolkit tools_;
  Target target_;
  Symptom symptom_;
  UsersCall users_;
};

Trial::Result trial_result(const Outcome& outcome, const Symptom& wanted,
                           Precision precision = Precision::exact);

/// The changes of the trials with that result.
std::vector<std::string> changes_with(const std::vector<Trial>& trials, Trial::Result result);

}  // namespace torch_reduce
