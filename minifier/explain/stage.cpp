#include <algorithm>
#include <utility>

#include "minifier/cause/culprit.h"
#include "minifier/explain/factors.h"
#include "oracles/backend.h"

namespace torch_reduce {
namespace {

void bisect(const Variation& stage, const std::vector<std::string>& subsystems,
            Experiment& experiment, Explanation& explanation) {
  if (!stage.graph || !stage.target) return;
  const auto limited = [&](const std::string& subsystem, int enabled) {
    Target target = *stage.target;
    target.bisection = {subsystem, enabled};
    return target;
  };
  std::vector<Variation> without;
  without.reserve(subsystems.size());
  for (const auto& subsystem : subsystems) {
    // A fallback hides the faults of all that would be fused with its op. The launches tell more.
    if (subsystem == "lowerings" && may_lie_in_kernel(experiment.symptom())) continue;
    without.push_back({subsystem, stage.graph, limited(subsystem, 0)});
  }
  const auto needed = changes_with(experiment.run(without), Trial::Result::passes);
  if (needed.empty()) return;
  explanation.subsystem = needed.front();

  // A run that passes lists every application; one that dies lists none.
  auto applications = experiment.outcome_of(*stage.graph, limited(needed[0], 0)).applications;
  int passing = 0;
  int failing = static_cast<int>(applications.size());
  bool is_decided = true;
  const auto result_with = [&](int enabled) {
    const Outcome outcome = experiment.outcome_of(*stage.graph, limited(needed[0], enabled));
    is_decided = is_decided && outcome.is_decided();
    if (std::ssize(outcome.applications) > enabled && enabled >= passing) {
      applications = outcome.applications;
    }
    return experiment.result_of(outcome);
  };
  // Enabling one application can give rise to more.
  while (failing > passing && result_with(failing) != Trial::Result::fails) {
    passing = std::exchange(failing, static_cast<int>(applications.size()));
  }
  while (failing - passing > 1) {
    const int middle = (passing + failing) / 2;
    (result_with(middle) == Trial::Result::fails ? failing : passing) = middle;
  }
  if (is_decided && failing > passing && failing <= std::ssize(applications)) {
    explanation.application = applications[failing - 1];
  }
}

}  // namespace

void explain_stage(const Graph& graph, Experiment& experiment, Explanation& explanation) {
  const Target& target = experiment.target();
  if (!Backend::named(target.backend).compiles) return;
  explanation.first_failing_stage = target.backend;
  const auto ladder = Backend::named(target.backend).stages;
  std::vector<Variation> stages;
  for (const auto& stage : ladder) {
    stages.push_back(with_backend(graph, stage.backend, target));
    stages.back().change = stage.name;
  }
  const auto& trials = explanation.stages = experiment.run(stages);
  size_t first = ladder.size();
  for (size_t i = ladder.size(); i-- > 0;) {
    // Such a rung has an evaluator of its own, whose faults a later rung that passes does not
    // share.
    if (trials[i].result == Trial::Result::passes && ladder[i].backend != ladder[i].name) break;
    if (trials[i].result == Trial::Result::fails) first = i;
  }
  if (first == ladder.size()) return;
  const Backend::Stage& stage = ladder[first];
  explanation.first_failing_stage = stage.name;
  explanation.project = stage.project;
  explanation.issues = stage.issues;
  bisect(stages[first],
         stage.backend == stage.name ? Backend::named(stage.name).subsystems : stage.subsystems,
         experiment, explanation);
}

}  // namespace torch_reduce
