#include "oracles/outcome.h"

#include <algorithm>
#include <cmath>

namespace torch_reduce {

Symptom Symptom::of(Raised raised) {
  return {.kind = Kind::exception, .message = raised.type + ": " + raised.text, .raised = raised};
}

Symptom Symptom::of_crash(std::string exit, std::string message) {
  return {.kind = Kind::crash, .message = std::move(message), .exit = std::move(exit)};
}

double Symptom::least_rate() const {
  // The lower end of Wilson's interval, two deviations wide.
  const double failing = failing_runs;
  const double spread = 2 * std::sqrt((failing * (runs - failing) / runs) + 1);
  return std::max((failing + 2 - spread) / (runs + 4), 1e-6);
}

bool Symptom::is_finite() const {
  const auto holds = [](const std::string& number) {
    // Each part of a complex number, however it is bracketed.
    for (const char* rest = number.c_str(); *rest != '\0'; ++rest) {
      if (!std::isfinite(std::strtold(rest, nullptr))) return false;
    }
    return true;
  };
  return kind == Kind::metadata || !difference ||
         (holds(difference->expected) && holds(difference->actual));
}

const Symptom* Outcome::find(const Symptom& wanted, Precision precision) const {
  const auto found = std::ranges::find_if(
      symptoms, [&](const Symptom& symptom) { return same_fault(wanted, symptom, precision); });
  return found == symptoms.end() ? nullptr : &*found;
}

int runs_to_show(const Symptom& symptom) {
  constexpr double kMostRuns = 20'000;
  if (symptom.failing_runs == symptom.runs && symptom.kind != Kind::nondeterministic) return 1;
  const double rate = symptom.least_rate();
  return static_cast<int>(
      std::clamp(std::ceil(std::log(1e-3) / std::log1p(-rate)), 10.0, kMostRuns));
}

}  // namespace torch_reduce
