#pragma once

#include <algorithm>
#include <list>
#include <span>

#include "minifier/search/interestingness.h"
#include "minifier/search/turn.h"

namespace torch_reduce::search {

/// Applies the passes' edits until none keeps the fault. Of the edits that do, the first in the
/// pass's order wins, so the result does not depend on how many are checked at once. Jobs that a
/// pass leaves idle take the edits of the next passes.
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
    limit_ = form_.size_of(best.test_case);
    Turns turns;
    // It ends once every pass has had the same test case and done nothing with it.
    for (size_t next = 0, idle = 0; idle < passes.size(); ++next) {
      const Pass& pass = passes[next % passes.size()];
      if (events_.on_pass) events_.on_pass(pass);
      ++idle;
      const auto look_ahead = [&] {
        if (!may_look_ahead(best, /*is_first_round=*/next < passes.size())) return false;
        if (begin_next(turns.back(), best)) return true;
        if (idle + turns.size() > passes.size()) return false;
        turns.emplace_back(passes[(next + turns.size()) % passes.size()], best, form_.tools());
        return true;
      };
      if (turns.empty()) turns.emplace_back(pass, best, form_.tools());
      while (auto smaller = first_success(best, turns, look_ahead)) {
        Labels labels = std::move(turns.front().labels);
        turns.clear();
        best = std::move(*smaller);
        wanted_.follow(best.symptom);
        limit_ = form_.size_of(best.test_case);
        idle = 0;
        if (events_.on_smaller) events_.on_smaller(best, pass);
        turns.emplace_back(pass, best, form_.tools(), std::move(labels));
      }
      turns.pop_front();
      if ((next + 1) % passes.size() == 0 && events_.on_round) events_.on_round(best);
    }
    return best;
  }

 private:
  using Turn = search::Turn<TestCase, typename F::Tools>;
  using Attempt = typename Turn::Attempt;
  /// That of the present pass, and then those that follow if it finds nothing.
  using Turns = std::list<Turn>;

  [[nodiscard]] bool has_jobs_to_spare() const {
    return checker_.has_jobs_to_spare(wanted_.rarest());
  }

  [[nodiscard]] bool has_room_for(const Turn& turn) const {
    const auto own = std::ranges::count_if(turn.attempts, &Attempt::is_running);
    // Needless checks still hold jobs, and those that wait for one do not start in order.
    const bool would_wait = has_jobs_to_spare() && checker_.unfinished() >= checker_.jobs();
    return own == 0 || (own < checker_.jobs() - jobs_left_ && !would_wait);
  }

  /// In the first round most of it is in vain, so it must leave jobs for what is not.
  [[nodiscard]] bool may_look_ahead(const Failing& best, bool is_first_round) const {
    if (!has_jobs_to_spare()) return false;
    if (!is_first_round) return checker_.unfinished() < checker_.jobs();
    return checker_.unfinished() < checker_.jobs() / 2 && form_.has_cheap_checks(best);
  }

  /// False if the turn has no edit left.
  bool begin_next(Turn& turn, const Failing& best) {
    const auto* edit = turn.next_edit();
    if (edit != nullptr) turn.attempts.push_back(begin(*edit, best.test_case));
    return edit != nullptr;
  }

  Attempt begin(const Edit<TestCase>& edit, const TestCase& best) {
    checker_.throw_if_stopped();
    auto candidate = edit.apply();
    if (candidate) candidate = form_.validated(std::move(*candidate), best);
    if (!candidate || (!edit.is_probe && form_.size_of(*candidate) >= limit_)) return {&edit};
    auto pending = checker_.start(form_.check_of(*candidate, wanted_.rarest()));
    return {&edit, std::move(candidate), std::move(pending)};
  }

  /// With jobs to spare it returns early, since one of them may have become free.
  void wait_for(const Attempt& attempt) const {
    constexpr std::chrono::milliseconds kStep{20};
    while (!attempt.pending.is_ready(kStep)) {
      if (events_.on_waiting) events_.on_waiting();
      if (has_jobs_to_spare()) return;
    }
  }

  void cancel_slow_checks(const Turns& turns) {
    for (const Turn& turn : turns) {
      for (const Attempt& lost : turn.attempts) {
        if (lost.candidate && form_.is_slow_to_check(*lost.candidate))
          checker_.cancel(lost.pending);
      }
    }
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

  /// Of the first turn. `look_ahead` does a little for the later ones, and tells if it could.
  std::optional<Failing> first_success(const Failing& best, Turns& turns, const auto& look_ahead) {
    Turn& turn = turns.front();
    while (!turn.attempts.empty() || begin_next(turn, best) || turn.list_again_after_probes()) {
      if (turn.attempts.empty()) continue;
      Attempt& first = turn.attempts.front();
      if (first.is_running()) {
        if (!has_room_for(turn) || !(begin_next(turn, best) || look_ahead())) wait_for(first);
        continue;
      }
      const Outcome outcome =
          first.candidate ? first.pending.outcome.get() : Outcome{.verdict = Verdict::invalid};
      const Symptom* symptom = acceptable_symptom(outcome, best.symptom, turn.pass);
      if (symptom != nullptr && !first.edit->is_probe) {
        cancel_slow_checks(turns);
        return Failing{std::move(first.candidate.value()), *symptom};
      }
      if (!outcome.is_decided() && events_.on_undecided) events_.on_undecided(outcome);
      turn.end_first_attempt(outcome, /*keeps_fault=*/symptom != nullptr);
    }
    return std::nullopt;
  }

  Checker& checker_;
  F form_;
  Events events_;
  Interestingness wanted_;
  decltype(form_.size_of(std::declval<TestCase>())) limit_{};  // The size of the best so far.
  int jobs_left_ = 0;
};

}  // namespace torch_reduce::search
