#include "minifier/explain/experiment.h"

#include "minifier/editing/rewrite.h"

namespace torch_reduce {
namespace {

/// It takes many runs to rule a race out, but mostly few to show it.
Target brief(Target target) {
  constexpr int kRuns = 20;
  if (target.least_runs > 3 * kRuns) target.least_runs = target.most_runs = kRuns;
  return target;
}

}  // namespace

Experiment::Experiment(GraphChecker& checker, Toolkit tools, const Target& target, Symptom symptom,
                       UsersCall users)
    : checker_(checker),
      tools_(tools),
      target_(target_for(symptom, target)),
      symptom_(std::move(symptom)),
      users_(std::move(users)) {}

std::vector<Trial> Experiment::run(const std::vector<Variation>& variations) {
  std::vector<std::optional<GraphChecker::Pending>> checks;
  std::vector<Variation> checked;
  for (const auto& [change, graph, target] : variations) {
    const auto valid = graph ? validated(*graph, tools_.evaluator) : std::nullopt;
    checked.push_back({change, valid, target});
    checks.push_back(valid ? std::optional(checker_.start(*valid, brief(target.value_or(target_))))
                           : std::nullopt);
  }
  for (size_t i = 0; i < checks.size(); ++i) {
    const Target& target = checked[i].target ? *checked[i].target : target_;
    auto& check = checks[i];
    if (check && brief(target).most_runs < target.most_runs &&
        result_of(check->outcome.get()) != Trial::Result::fails) {
      check = checker_.start(checked[i].graph.value(), target);
    }
  }
  std::vector<Trial> trials;
  for (size_t i = 0; i < checks.size(); ++i) {
    trials.push_back({variations[i].change});
    if (const auto& check = checks[i]) {
      trials.back().result = result_of(check->outcome.get());
      trials.back().difference = check->outcome.get().errors.difference;
      trials.back().variation = std::make_shared<Variation>(std::move(checked[i]));
    }
  }
  return trials;
}

Outcome Experiment::outcome_of(const Graph& graph, const Target& target) {
  return checker_.check(graph, target);
}

Trial::Result Experiment::result_of(const Outcome& outcome) const {
  return trial_result(outcome, symptom_);
}

Trial::Result trial_result(const Outcome& outcome, const Symptom& wanted, Precision precision) {
  if (outcome.find(wanted, precision) != nullptr) return Trial::Result::fails;
  if (outcome.verdict == Verdict::mismatch) return Trial::Result::other_fault;
  const bool ran = outcome.verdict == Verdict::match || outcome.verdict == Verdict::noise;
  return ran ? Trial::Result::passes : Trial::Result::invalid;
}

std::vector<std::string> changes_with(const std::vector<Trial>& trials, Trial::Result result) {
  std::vector<std::string> changes;
  for (const auto& trial : trials) {
    if (trial.result == result) changes.push_back(trial.change);
  }
  return changes;
}

}  // namespace torch_reduce
