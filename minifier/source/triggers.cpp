#include "minifier/source/triggers.h"

#include <algorithm>

#include "minifier/cause/culprit.h"
#include "minifier/explain/factors.h"

namespace torch_reduce {
namespace {

using Checks = std::vector<search::Checker::Pending>;

Checks start_checks(const std::vector<question::Variation>& variations, const Symptom& symptom,
                    SourceOracle& oracle, search::Checker& checker) {
  Checks checks;
  checks.reserve(variations.size());
  for (const auto& variation : variations) {
    checks.push_back(checker.start(SourceForm{&oracle}.check_of(variation.source, symptom)));
  }
  return checks;
}

std::vector<Trial> trials_of(const std::vector<question::Variation>& variations,
                             const Checks& checks, const Symptom& symptom) {
  std::vector<Trial> trials;
  trials.reserve(checks.size());
  for (size_t i = 0; i < checks.size(); ++i) {
    trials.push_back({variations[i].change, trial_result(checks[i].outcome.get(), symptom), 0,
                      variations[i].size});
  }
  return trials;
}

/// Gives each trial the same variation of the reproducer.
void add_texts(std::vector<Trial>& trials, const std::vector<question::Variation>& variations,
               const std::vector<question::Variation>& of_reproducer) {
  for (size_t i = 0; i < trials.size(); ++i) {
    const auto same = std::ranges::find_if(of_reproducer, [&](const question::Variation& each) {
      return each.subject == variations[i].subject && each.change == variations[i].change;
    });
    if (same != of_reproducer.end()) trials[i].reproducer = same->source.text;
  }
}

}  // namespace

void explain_source(const SourceToExplain& source, SourceOracle& oracle, search::Checker& checker,
                    const std::stop_token& stop, Explanation& explanation) {
  const auto& [failing, users_facts, reproducer, on_cause] = source;
  const std::string& text = failing.test_case.text;
  explanation.constructs = oracle.ask(question::Constructs{{text}}, stop);
  const auto stages = oracle.ask(question::Stages{{text}}, stop);
  const Checks of_stages = start_checks(stages, failing.symptom, oracle, checker);
  const auto variations = oracle.ask(question::Variations{text, users_facts}, stop);
  const Checks of_variations = start_checks(variations, failing.symptom, oracle, checker);

  explanation.stages = trials_of(stages, of_stages, failing.symptom);
  add_texts(explanation.stages, stages, oracle.ask(question::Stages{{reproducer}}, stop));
  const auto failing_stages = changes_with(explanation.stages, Trial::Result::fails);
  if (!failing_stages.empty()) explanation.first_failing_stage = failing_stages.front();
  auto& culprit = explanation.culprit = culprit_of_stage(explanation);
  on_cause(explanation);

  auto all = trials_of(variations, of_variations, failing.symptom);
  add_texts(all, variations, oracle.ask(question::Variations{reproducer, users_facts}, stop));
  for (size_t i = 0; i < all.size();) {
    Question asked{variations[i].factor, variations[i].subject, variations[i].present};
    if (asked.factor == "size") asked.when.clear();  // It would say that 3 is 3.
    std::vector<Trial> trials;
    for (; i < all.size() && variations[i].subject == asked.subject; ++i) trials.push_back(all[i]);
    if (asked.factor == "guard") {
      // To compile again also mends other state that a compiler keeps, at later stages.
      if (culprit && culprit->layer == Layer::dynamo && culprit->decision.empty() &&
          trials[0].result == Trial::Result::passes) {
        culprit->decision = "no guard notices " + asked.subject;
      }
    } else if (auto found = condition_from(asked, trials)) {
      explanation.conditions.push_back(std::move(*found));
    }
  }
  std::ranges::stable_sort(explanation.conditions, {}, &Condition::rank);
}

}  // namespace torch_reduce
