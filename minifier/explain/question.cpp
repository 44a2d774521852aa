#include <fmt/format.h>

#include <algorithm>

#include "minifier/explain/factors.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

std::string statement(const Question& question, const std::vector<Trial>& trials) {
  auto failing = changes_with(trials, Trial::Result::fails);
  const auto passing = changes_with(trials, Trial::Result::passes);
  if (passing.empty()) {
    return fmt::format("{} does not matter: it also fails with {}", question.subject,
                       in_words(failing));
  }
  failing.insert(failing.begin(), question.present.empty() ? kDefault : question.present);
  std::vector<std::string> clauses = {"fails with " + in_words(failing, "or")};
  for (const auto& change : passing) clauses.push_back(change + " is fine");
  return question.subject + ": " + join(clauses, "; ");
}

}  // namespace

std::optional<Condition> condition_from(const Question& question,
                                        const std::vector<Trial>& trials) {
  const bool matters = !changes_with(trials, Trial::Result::passes).empty();
  auto failing = changes_with(trials, Trial::Result::fails);
  if (!matters && failing.empty()) return std::nullopt;
  const auto is_met = [&](const std::string& users) {
    return users == question.present || std::ranges::count(failing, users) > 0;
  };
  if (matters && (question.users.empty() || !std::ranges::all_of(question.users, is_met))) {
    return std::nullopt;
  }
  Condition condition{question.factor, question.subject, statement(question, trials), matters,
                      trials};
  condition.call = question.call;
  if (matters && !question.present.empty()) {
    failing.insert(failing.begin(), question.present);
    condition.when = replace_all(question.when, "{}", in_words(failing, "or"));
    condition.rank = failing.size() > 1 ? std::max(question.rank, Rank::several) : question.rank;
    const auto passing = changes_with(trials, Trial::Result::passes);
    if (!question.when.empty() && !question.unless.empty() && passing.size() == 1 &&
        failing.size() > 1) {
      condition.when = replace_all(question.unless, "{}", passing.front());
      condition.rank = question.rank;
    } else if (question.rank == Rank::number && failing.size() > 1) {
      condition.when.clear();  // A few numbers that happen to fail are no rule.
    }
    if (condition.when.empty()) condition.rank = Rank::none;
  }
  return condition;
}

std::vector<Condition> answer(const std::vector<Question>& questions, Experiment& experiment) {
  std::vector<Variation> variations;
  for (const auto& question : questions) {
    variations.insert(variations.end(), question.variations.begin(), question.variations.end());
  }
  const auto all_trials = experiment.run(variations);
  auto next = all_trials.begin();
  std::vector<Condition> conditions;
  for (const auto& question : questions) {
    const std::vector<Trial> trials(next, next + std::ssize(question.variations));
    next += std::ssize(trials);
    if (auto condition = condition_from(question, trials)) conditions.push_back(*condition);
  }
  return conditions;
}

std::vector<ValueId> inputs_to_vary(const Graph& graph) {
  constexpr size_t kMostInputs = 6;
  auto inputs = graph.inputs();
  if (inputs.size() <= kMostInputs) return inputs;
  std::ranges::stable_sort(inputs, {}, [&](ValueId input) { return graph.base_of(input).role; });
  while (inputs.size() > kMostInputs || (inputs.size() > 1 && graph.base_of(inputs.back()).role !=
                                                                  graph.base_of(inputs[0]).role)) {
    inputs.pop_back();
  }
  return inputs;
}

}  // namespace torch_reduce
