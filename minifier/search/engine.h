#pragma once

#include <algorithm>
#include <deque>
#include <span>

#include "minifier/search/form.h"
#include "minifier/search/interestingness.h"

namespace torch_reduce::search {

/// Applies the passes' edits until none keeps the fault. Of the edits that do, the first in the
/// pass's order wins, so the result does not depend on how many are checked at once.
template <Form F>
class Engine {
 public:
  using TestCase = typename F::TestCase;
  using Failing = search::Failing<TestCase>;
  using Pass = search::Pass<TestCase, typename F::Tools>;

  struct Events {
    std::function<void(const Pass&)> on_pass;
    /// The checkpoint. With the pass whose edit was accepted.
    std::function<void(const Failing&, const Pass&)> on_smaller;
    /// Every pass has had a turn. The next round seldom changes the test case.
    std::function<void(const Failing&)> on_round;
    /// Many times a second, for as long as the search waits for a check.
    std::function<void()> on_waiting;
    /// A candidate was passed over since it could not be checked.
    std::function<void(const Outcome&)> on_undecided;
  };

  Engine(Checker& checker, F form, Events events = {})
      : checker_(checker), form_(std::move(form)), events_(std::move(events)) {}

  /// Another check holds a job all the while. An attempt that waited for it would begin just when
  /// the one before has made it needless.
  void leave_one_job() { jobs_left_ = 1; }

  /// Throws Stopped; `on_smaller` has then seen the best so far.
  Failing reduce(Failing best, std::span<const Pass> passes) {
    wanted_ = Interestingness(best.symptom);
    // It ends once every pass has had the same test case and done nothing with it.
    for (size_t next = 0, idle = 0; idle < passes.size(); next = (next + 1) % passes.size()) {
      const Pass& pass = passes[next];
      if (events_.on_pass) events_.on_pass(pass);
      ++idle;
      Labels labels;
      while (auto smaller = first_success(best, pass, labels)) {
        best = std::move(*smaller);
        wanted_.follow(best.symptom);
        idle = 0;
        if (events_.on_smaller) events_.on_smaller(best, pass);
      }
      if (next + 1 == passes.size() && events_.on_round) events_.on_round(best);
    }
    return best;
  }

 private:
  struct Labels {
    std::set<std::string> tried;
    std::set<std::string> refused;  // Without the undecided, from which a pass must infer nothing.
    std::set<std::string> upheld;
    std::set<std::string> invalid;
  };

  struct Attempt {
    const Edit<TestCase>* edit = nullptr;
    std::optional<TestCase> candidate;  // Nothing if it is not worth a check.
    Checker::Pending pending;
    [[nodiscard]] bool is_running() const { return candidate && !pending.is_ready(); }
  };

  Attempt begin(const Edit<TestCase>& edit, const TestCase& best, const auto& limit) {
    checker_.throw_if_stopped();
    auto candidate = edit.apply();
    if (candidate) candidate = form_.validated(std::move(*candidate), best);
    if (!candidate || (!edit.is_probe && form_.size_of(*candidate) >= limit)) return {&edit};
    auto pending = checker_.start(form_.check_of(*candidate, wanted_.rarest()));
    return {&edit, std::move(candidate), std::move(pending)};
  }

  Outcome outcome_of(const Attempt& attempt) {
    if (!attempt.candidate) return {.verdict = Verdict::invalid};
    return attempt.pending.get(events_.on_waiting);
  }

  /// The symptom, if it is the wanted fault and no worse a witness to it.
  const Symptom* acceptable_symptom(const Outcome& outcome, const Symptom& best,
                                    const Pass& pass) const {
    const Symptom* found = wanted_.find(outcome, pass.turns_fault_into);
    if (found == nullptr || !wanted_.is_frequent_enough(*found, best, pass.thins_races)) {
      return nullptr;
    }
    // What a race leaves is finite in one run and not in the next.
    if (found->kind == Kind::nondeterministic) return found;
    // Other inputs can reach a corner, such as a division by zero, where another fault waits.
    return pass.changes_tensors && found->is_finite() != best.is_finite() ? nullptr : found;
  }

  std::optional<Failing> first_success(const Failing& best, const Pass& pass, Labels& labels) {
    const PassContext<TestCase, typename F::Tools> context{
        best.test_case, best.symptom,  form_.tools(), labels.refused,
        pass.name,      labels.upheld, labels.invalid};
    const auto edits = pass.list_edits(context);
    const auto limit = form_.size_of(best.test_case);
    std::deque<Attempt> attempts;
    bool has_probed = false;
    for (auto next = edits.begin(); next != edits.end() || !attempts.empty();) {
      const bool has_answer = !attempts.empty() && !attempts.front().is_running();
      if (next != edits.end() && !has_answer &&
          std::ranges::count_if(attempts, &Attempt::is_running) <
              std::max(checker_.jobs() - jobs_left_, 1)) {
        if (!labels.tried.contains(next->label)) {
          attempts.push_back(begin(*next, best.test_case, limit));
        }
        ++next;
        continue;
      }
      Attempt& first = attempts.front();
      const Outcome outcome = outcome_of(first);
      const std::string& label = first.edit->label;
      const bool is_probe = first.edit->is_probe;
      const Symptom* symptom = acceptable_symptom(outcome, best.symptom, pass);
      if (symptom != nullptr && !is_probe) {
        for (const Attempt& lost : attempts) {
          if (lost.candidate && form_.is_slow_to_check(*lost.candidate)) {
            checker_.cancel(lost.pending);
          }
        }
        return Failing{std::move(*first.candidate), *symptom};
      }
      labels.tried.insert(label);
      has_probed = has_probed || is_probe;
      if (outcome.is_decided()) {
        (symptom != nullptr ? labels.upheld : labels.refused).insert(label);
        if (outcome.verdict == Verdict::invalid) labels.invalid.insert(label);
      } else if (events_.on_undecided) {
        events_.on_undecided(outcome);
      }
      attempts.pop_front();
    }
    return has_probed ? first_success(best, pass, labels) : std::nullopt;
  }

  Checker& checker_;
  F form_;
  Events events_;
  Interestingness wanted_;
  int jobs_left_ = 0;
};

}  // namespace torch_reduce::search
