#pragma once

#include <deque>
#include <utility>

#include "minifier/search/form.h"

namespace torch_reduce::search {

/// What has become of one pass's edits so far.
struct Labels {
  std::set<std::string> tried;
  std::set<std::string> refused;  ///< Without the undecided, from which a pass must infer nothing.
  std::set<std::string> upheld;
  std::set<std::string> invalid;
};

/// One pass's edits of one test case, and the checks that have begun for them.
template <typename TestCase, typename Tools>
class Turn {
 public:
  struct Attempt {
    const Edit<TestCase>* edit = nullptr;
    std::optional<TestCase> candidate;  ///< Nothing if it is not worth a check.
    Checker::Pending pending;
    [[nodiscard]] bool is_running() const { return candidate && !pending.is_ready(); }
  };

  Turn(const Pass<TestCase, Tools>& own, const Failing<TestCase>& best, Tools tools,
       Labels earlier = {})
      : pass(own),
        labels(std::move(earlier)),
        context_{best.test_case, best.symptom,  tools,         labels.refused,
                 pass.name,      labels.upheld, labels.invalid},
        edits_(pass.list_edits(context_)) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  /// The next that has not been tried, or null.
  const Edit<TestCase>* next_edit() {
    while (next_ < edits_.size() && labels.tried.contains(edits_[next_].label)) ++next_;
    return next_ < edits_.size() ? &edits_[next_++] : nullptr;
  }

  /// For one that is not taken.
  void end_first_attempt(const Outcome& outcome, bool keeps_fault) {
    const Edit<TestCase>& edit = *attempts.front().edit;
    attempts.pop_front();
    labels.tried.insert(edit.label);
    has_probed_ = has_probed_ || edit.is_probe;
    if (!outcome.is_decided()) return;
    (keeps_fault ? labels.upheld : labels.refused).insert(edit.label);
    if (outcome.verdict == Verdict::invalid) {
      labels.invalid.insert(edit.label);
    } else if (!keeps_fault && edit.on_lost) {
      edit.on_lost();
    }
  }

  /// Once every attempt has ended. False if none was a probe.
  bool list_again_after_probes() {
    if (!std::exchange(has_probed_, false)) return false;
    context_.upheld = labels.upheld;
    context_.invalid = labels.invalid;
    edits_ = pass.list_edits(context_);
    next_ = 0;
    return true;
  }

  const Pass<TestCase, Tools>& pass;
  Labels labels;
  std::deque<Attempt> attempts;

 private:
  PassContext<TestCase, Tools> context_;
  std::vector<Edit<TestCase>> edits_;
  size_t next_ = 0;
  bool has_probed_ = false;
};

}  // namespace torch_reduce::search
