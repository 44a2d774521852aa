#include "minifier/source/triggers.h"

#include "minifier/explain/factors.h"

namespace torch_reduce {
namespace {

std::vector<Trial> trials_of(const std::vector<question::Variation>& variations,
                             const Symptom& symptom, SourceOracle& oracle,
                             search::Checker& checker) {
  std::vector<search::Checker::Pending> checks;
  checks.reserve(variations.size());
  for (const auto& variation : variations) {
    checks.push_back(checker.start(SourceForm{&oracle}.check_of(variation.source, symptom)));
  }
  std::vector<Trial> trials;
  trials.reserve(checks.size());
  for (size_t i = 0; i < checks.size(); ++i) {
    trials.push_back({variations[i].change, trial_result(checks[i].outcome.get(), symptom), 0,
                      variations[i].size});
  }
  return trials;
}

}  // namespace

void explain_source(const FailingSource& failing, SourceOracle& oracle, search::Checker& checker,
                    const std::stop_token& stop, Explanation& explanation) {
  const question::OfText text{failing.test_case.text};
  explanation.stages =
      trials_of(oracle.ask(question::Stages{text}, stop), failing.symptom, oracle, checker);
  const auto failing_stages = changes_with(explanation.stages, Trial::Result::fails);
  if (!failing_stages.empty()) explanation.first_failing_stage = failing_stages.front();

  const auto variations = oracle.ask(question::Variations{text}, stop);
  const auto all = trials_of(variations, failing.symptom, oracle, checker);
  for (size_t i = 0; i < all.size();) {
    Question asked{variations[i].factor, variations[i].subject, variations[i].present};
    if (asked.factor == "size") asked.when.clear();  // It would say that 3 is 3.
    std::vector<Trial> trials;
    for (; i < all.size() && variations[i].subject == asked.subject; ++i) trials.push_back(all[i]);
    if (auto found = condition_from(asked, trials))
      explanation.conditions.push_back(std::move(*found));
  }
}

}  // namespace torch_reduce
