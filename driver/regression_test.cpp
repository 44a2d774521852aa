#include "driver/regression_test.h"

#include <algorithm>
#include <ranges>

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

std::string regression_test(const std::string& failing, std::vector<question::TestCase> neighbours,
                            const TestWriter& writer) {
  for (const bool keeps_globals : {false, true}) {
    const auto behaves = [&](const question::TestCase& test_case) {
      return writer.behaves(writer.as_tests({{test_case}, keeps_globals}),
                            test_case.change.empty());
    };
    // Dynamo reads a closure's variables otherwise than globals, which can lose a fault.
    if (!behaves({"", failing})) continue;
    std::erase_if(neighbours, std::not_fn(behaves));
    neighbours.push_back({"", failing});  // Last, since it may crash.
    return writer.as_tests({neighbours, keeps_globals});
  }
  return "";
}

}  // namespace torch_reduce
