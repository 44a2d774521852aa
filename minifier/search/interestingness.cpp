#include "minifier/search/interestingness.h"

#include <algorithm>

namespace torch_reduce::search {

void Interestingness::follow(const Symptom& symptom) {
  if (symptom.kind != first_.kind) {
    *this = Interestingness(symptom);
  } else if (symptom.rate() < rarest_.rate()) {
    rarest_.runs = symptom.runs;
    rarest_.failing_runs = symptom.failing_runs;
  }
}

const Symptom* Interestingness::find(const Outcome& outcome, std::optional<Kind> other_kind) const {
  const Symptom* found = outcome.find(first_);
  if (found != nullptr || !other_kind || first_.kind == Kind::nondeterministic) return found;
  return outcome.find({.kind = *other_kind, .is_rounding = first_.is_rounding});
}

bool Interestingness::is_frequent_enough(const Symptom& found, const Symptom& best,
                                         bool is_thinned) const {
  if (found.kind != Kind::nondeterministic) return true;
  const double floor = std::min(first_.rate() / 8, 0.1);
  // Of many ever smaller sizes, one would reach the floor by luck, so it must be beyond doubt.
  if (found.least_rate() >= floor) return true;
  // Other edits seldom change the rate, and must not be lost to bad luck near the floor.
  return !is_thinned && found.rate() >= std::max(best.rate() / 3, floor / 4);
}

}  // namespace torch_reduce::search
