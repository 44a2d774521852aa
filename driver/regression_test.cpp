#include "driver/regression_test.h"

#include <algorithm>
#include <ranges>

#include "support/side_by_side.h"

namespace torch_reduce {

std::vector<Trial> neighbours_in(const Explanation& explanation) {
  constexpr size_t kMostTriggers = 2;
  std::vector<Trial> neighbours;
  for (const Condition& condition : explanation.conditions) {
    if (condition.when.empty() || neighbours.size() == kMostTriggers) continue;
    const Trial* nearest = nullptr;
    const auto& trials = condition.trials;
    for (size_t i = 0; i < trials.size(); ++i) {
      if (trials[i].result != Trial::Result::passes) continue;
      // Sizes are in order, and the one beside a failing size tells the most.
      const bool is_beside =
          trials[i].size && i + 1 < trials.size() && trials[i + 1].result == Trial::Result::fails;
      if (nearest == nullptr || (is_beside && nearest->size < trials[i].size &&
                                 (nearest + 1)->result != Trial::Result::fails)) {
        nearest = &trials[i];
      }
    }
    if (nearest == nullptr) continue;
    neighbours.push_back(*nearest);
    if (!nearest->size) neighbours.back().change = condition.subject + ": " + nearest->change;
  }
  for (const Trial& stage : std::views::reverse(explanation.stages)) {
    if (stage.result != Trial::Result::passes) continue;
    neighbours.push_back(stage);
    break;
  }
  return neighbours;
}

std::string regression_test(const std::string& failing,
                            const std::vector<question::TestCase>& neighbours,
                            const TestWriter& writer) {
  for (const bool keeps_globals : {false, true}) {
    std::vector<question::TestCase> cases = neighbours;
    cases.push_back({"", failing});  // Last, since it may crash.
    std::vector<std::optional<question::TestCase>> sound(cases.size());
    side_by_side(cases.size(), writer.jobs, [&](size_t index) {
      const auto text = writer.as_tests({{cases[index]}, keeps_globals});
      if (writer.behaves(text, cases[index].change.empty())) sound[index] = cases[index];
    });
    // Dynamo reads a closure's variables otherwise than globals, which can lose a fault.
    if (!sound.back()) continue;
    cases.clear();
    for (const auto& each : sound) {
      if (each) cases.push_back(*each);
    }
    return writer.as_tests({cases, keeps_globals});
  }
  return "";
}

}  // namespace torch_reduce
