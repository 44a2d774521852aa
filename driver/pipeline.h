#pragma once

#include "driver/explanation_ahead.h"
#include "driver/route.h"
#include "oracles/serialise.h"
#include "session/monitor.h"

namespace torch_reduce {

/// What a checkpoint holds of the run around the pipeline.
struct Reporter {
  /// The fields of run.json that are no form's.
  std::function<Json()> saved_run;
  /// Writes result.json and the reports into a staging folder.
  std::function<void(const Reduction&, const fs::path&)> write;
  /// The search has ended, and the cause is being sought beside what follows.
  std::function<void(const Reduction&, std::shared_future<Explanation>)> on_explaining =
      [](auto&&...) {};
};

/// Takes a failing test case of any form to a verified and explained reproducer. The best result
/// is always whole in the folder, with what a later run needs to resume from it.
template <typename State>
class Pipeline {
 public:
  Pipeline(Route<State>& route, const RunFolder& folder, Monitor& monitor, Reporter reporter)
      : route_(route),
        folder_(folder),
        monitor_(monitor),
        reporter_(std::move(reporter)),
        result_{route.pytorch()} {}

  /// Goes on from `saved`, unless that is null. An interruption leaves what was last published.
  Reduction run(const Json& saved, bool explains) && {
    monitor_.attempt([&] {
      const auto start = saved.is_null() ? std::optional(begin()) : resume(saved);
      if (!start) return;
      search(*start);
      // A rare race may show only beside other work, so its fresh run has the machine to itself.
      if (explains && history_.back().failing.symptom.rate() >= kSteadyRate) {
        start_explaining(history_.back());
      }
      const State best = verify();
      update(route_.tidied(best, result_.reproducer.value(), folder_));
      // Whoever waits for it need not wait for the rest.
      monitor_.announce(fs::proximate(folder_.path() / "repro.py").string() + " is ready");
      update(route_.with_evidence(best, result_.reproducer.value(), folder_));
      if (!explains) return;
      monitor_.announce("explaining");
      if (!explaining_) start_explaining(best);
      if (explaining_) {
        explaining_->finish(result_.explanation);
      } else {
        route_.explain(best, result_.explanation, [](const Explanation&) {});
      }
      publish_explained(best);
    });
    return std::move(result_);
  }

  /// Only the search and its verification. Throws Stopped.
  Reproducer reduce() && {
    search(begin());
    verify();
    return result_.reproducer.value();
  }

 private:
  static constexpr int kMostStepsBack = 4;
  static constexpr double kSteadyRate = 0.9;

  State begin() {
    State first = route_.first();
    folder_.forget_checks();
    return first;
  }

  State restored(const Json& saved) try {
    return route_.restore(saved, folder_);
  } catch (const Json::exception& problem) {
    throw folder_.damaged(problem);
  }

  /// Nothing if the fault is gone. Throws Error if it cannot be checked, or fails in another way.
  std::optional<State> resume(const Json& saved) {
    monitor_.announce("confirming the fault");
    State state = restored(saved);
    Outcome outcome = route_.recheck(state);
    const bool is_earlier = saved.value("is_of_earlier_check", false);
    if (const Symptom* found = outcome.find(state.failing.symptom,
                                            is_earlier ? Precision::coarse : Precision::exact)) {
      if (is_earlier) state.failing.symptom = *found;
      // Only now, so that the fault is never confirmed from memory.
      folder_.replay_checks([&](auto& key, auto& known) { route_.checker().remember(key, known); });
      return state;
    }
    if (outcome.verdict == Verdict::mismatch) {
      throw Error("the saved test case now fails in another way (" + outcome.symptoms[0].message +
                  "). Start a new run.");
    }
    if (outcome.verdict != Verdict::match && outcome.verdict != Verdict::noise) {
      throw Error("cannot confirm the saved fault: " + outcome.message);
    }
    outcome.message = "the fault is gone: the saved test case no longer shows it";
    result_.gone = outcome;
    result_.notes.emplace_back(
        "Only the reduced test case was checked. The folder stays as it was.");
    return std::nullopt;
  }

  void search(const State& start) {
    route_.checker().add_journal(
        [&folder = folder_](auto& key, auto& outcome) { folder.log_check(key, outcome); });
    const auto on_better = [&](const State& state) {
      checkpoint(state, /*is_final=*/false);
      history_.push_back(state);
      route_.prune(history_);
    };
    const auto on_unchecked = [&](const std::string& problem) {
      monitor_.log("A candidate could not be checked: " + problem);
      result_.notes.push_back(
          std::string(
              "A smaller reproducer may exist, since some candidates could not be checked (see ") +
          kLogFile + ").");
    };
    route_.search(start, {on_better, on_unchecked});
    history_.back() = route_.measured(history_.back());
  }

  void start_explaining(const State& state) {
    if (!route_.has_jobs_to_spare(state)) return;
    explaining_.emplace([this, state](Explanation& explanation, const OnCause& on_cause) {
      route_.explain(state, explanation, on_cause);
    });
    reporter_.on_explaining(result_, explaining_->cause());
  }

  /// A fault can depend on the state of a worker. When in doubt, the larger test case is kept.
  State verify() {
    State best = history_.back();
    std::optional<bool> verified;
    if (!route_.variants(best).empty()) {
      monitor_.announce("verifying");
      try {
        const auto found = latest_that_fails_afresh();
        best = found.value_or(best);
        verified = found.has_value();
      } catch (const Error& problem) {
        if (problem.cause() != Cause::cannot_isolate) throw;
        result_.notes.push_back(
            monitor_.note_on("repro.py was not tried in a fresh process", problem));
      }
    }
    checkpoint(best, /*is_final=*/true, verified);
    return best;
  }

  std::optional<State> latest_that_fails_afresh() {
    Outcome ending;
    size_t index = history_.size() - 1;
    for (int step = 0; step <= kMostStepsBack; ++step) {
      for (const State& variant : route_.variants(history_[index])) {
        ending = route_.run_afresh(variant);
        if (ending.find(variant.failing.symptom, Precision::by_ending) == nullptr) continue;
        if (step > 0) {
          explaining_.reset();
          result_.notes.emplace_back(
              "A smaller reproducer did not fail in a fresh process, so this one is kept.");
        }
        return variant;
      }
      if (index == 0) break;
      index -= std::min(index, size_t{1} << step);
    }
    result_.notes.push_back(
        "repro.py failed during the search, but not in a fresh process" +
        (ending.message.empty() ? "." : ", where it ends otherwise: " + ending.message + "."));
    return std::nullopt;
  }

  void checkpoint(const State& state, bool is_final, std::optional<bool> verified = {}) {
    Json saved = reporter_.saved_run();
    saved.update(route_.save(state));
    saved["symptom"] = state.failing.symptom;
    Reduction next = result_;
    folder_.publish_run(saved, route_.tensors_of(state), [&](const fs::path& staging) {
      Reproducer& reproducer = next.reproducer.emplace(route_.write(state, staging, is_final));
      if (verified) reproducer.verified = verified;
      reporter_.write(next, staging);
    });
    result_ = std::move(next);
  }

  void publish_explained(const State& state) {
    Reduction next = result_;
    folder_.publish([&](const fs::path& staging) {
      try {
        route_.write_explained(state, next, folder_, staging);
      } catch (const Error& problem) {
        next.notes.push_back(monitor_.note_on("No regression test was written", problem));
      }
      for (const char* name : kExplainedFiles) {
        if (!fs::exists(staging / name)) continue;
        // This run's checkpoints have removed those of an earlier run.
        if (fs::exists(folder_.path() / name)) {
          fs::remove(staging / name);
          next.notes.push_back(std::string("The folder's ") + name + " is yours, so it stays.");
        } else {
          next.explained_files.emplace_back(name);
        }
      }
      reporter_.write(next, staging);
    });
    result_ = std::move(next);
  }

  void update(Reproducer reproducer) {
    result_.reproducer = std::move(reproducer);
    folder_.publish([&](const fs::path& staging) { reporter_.write(result_, staging); });
  }

  Route<State>& route_;
  const RunFolder& folder_;
  Monitor& monitor_;
  Reporter reporter_;
  std::vector<State> history_;  // The best last.
  Reduction result_;
  std::optional<ExplanationAhead> explaining_;
};

}  // namespace torch_reduce
