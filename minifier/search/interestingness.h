#pragma once

#include <optional>

#include "oracles/outcome.h"

namespace torch_reduce::search {

/// The fault that a search stays on, and how seldom it may come to show.
class Interestingness {
 public:
  Interestingness() = default;
  explicit Interestingness(const Symptom& first) : first_(first), rarest_(first) {}

  /// Told of the symptom of each test case that the search takes.
  void follow(const Symptom& symptom);
  /// The one to size checks by, so that none misses the fault for too few runs.
  [[nodiscard]] const Symptom& rarest() const { return rarest_; }

  /// The fault in that outcome, or else the same as `other_kind`; null if there is neither.
  [[nodiscard]] const Symptom* find(const Outcome& outcome, std::optional<Kind> other_kind) const;
  /// A race that shows too seldom makes a poor reproducer, and every later check slow.
  [[nodiscard]] bool is_frequent_enough(const Symptom& found, const Symptom& best,
                                        bool is_thinned) const;

 private:
  Symptom first_;
  Symptom rarest_;
};

}  // namespace torch_reduce::search
