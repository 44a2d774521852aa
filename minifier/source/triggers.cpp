#include "minifier/source/triggers.h"

#include "minifier/explain/factors.h"

namespace torch_reduce {
namespace {

std::vector<Trial::Result> results_of(const std::vector<Source>& sources, const Symptom& symptom,
                                      SourceOracle& oracle, search::Checker& checker) {
  std::vector<search::Checker::Pending> checks;
  checks.reserve(sources.size());
  for (const Source& source : sources) {
    checks.push_back(checker.start(SourceForm{&oracle}.check_of(source, symptom)));
  }
  std::vector<Trial::Result> results;
  results.reserve(checks.size());
  for (const auto& check : checks) results.push_back(trial_result(check.outcome.get(), symptom));
  return results;
}

}  // namespace

void explain_source(const FailingSource& failing, SourceOracle& oracle, search::Checker& checker,
                    const std::stop_token& stop, Explanation& explanation) {
  const Json text = {{"text", failing.program.text}};
  const Json stages = oracle.ask("stages", text, stop);
  auto results = results_of(stages.at("sources"), failing.symptom, oracle, checker);
  for (size_t i = 0; i < results.size(); ++i) {
    explanation.stages.push_back({stages.at("names")[i], results[i]});
  }
  const auto failing_stages = changes_with(explanation.stages, Trial::Result::fails);
  if (!failing_stages.empty()) explanation.first_failing_stage = failing_stages.front();

  const Json variations = oracle.ask("variations", text, stop);
  results = results_of(variations.at("sources"), failing.symptom, oracle, checker);
  const Json& names = variations.at("names");
  for (size_t i = 0; i < results.size();) {
    const Json& first = names[i];
    Question question{first.at("factor"), first.at("subject"), first.at("present")};
    if (question.factor == "size") question.when.clear();  // It would say that 3 is 3.
    std::vector<Trial> trials;
    for (; i < results.size() && names[i].at("subject") == question.subject; ++i) {
      trials.push_back({names[i].at("change"), results[i], 0,
                        names[i].at("size").get<std::optional<int64_t>>()});
    }
    if (auto found = condition_from(question, trials)) {
      explanation.conditions.push_back(std::move(*found));
    }
  }
}

}  // namespace torch_reduce
