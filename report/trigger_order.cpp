#include "report/trigger_order.h"

#include <algorithm>

#include "support/json.h"

namespace torch_reduce {
namespace {

enum class Specificity : uint8_t {
  steps,
  one_argument,
  one_layout,
  one_value,
  size_rule,
  one_of_others,  ///< A dtype or an option.
  several,        ///< Some of the alternatives fail too.
  slight,
};

Specificity specificity_of(const Json& condition) {
  using enum Specificity;
  const Json& factor = condition.at("factor");
  const Json& trials = condition.at("trials");
  if (factor == "steps") return steps;
  if (condition.value("when", "").empty()) return slight;
  if (factor == "size") {
    const bool is_rule = std::ranges::any_of(trials, [](const Json& trial) {
      return trial.at("result") == "passes" && trial.at("size") != 1;
    });
    return is_rule ? size_rule : slight;
  }
  if (std::ranges::any_of(trials,
                          [](const Json& trial) { return trial.at("result") == "fails"; })) {
    return factor == "value" ? slight : several;
  }
  if (factor == "argument") return one_argument;
  if (factor == "layout") return one_layout;
  return factor == "value" ? one_value : one_of_others;
}

}  // namespace

std::vector<Json> ordered_triggers(const Json& result) {
  std::vector<Json> conditions = result.at("conditions");
  std::ranges::stable_sort(conditions, {}, specificity_of);
  return conditions;
}

bool is_specific(const Json& condition) {
  return specificity_of(condition) != Specificity::slight;
}

}  // namespace torch_reduce
