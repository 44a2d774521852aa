#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <semaphore>
#include <shared_mutex>

#include "oracles/outcome.h"

namespace torch_reduce::search {

/// From that many jobs on, some are idle for most of a run.
constexpr int kLeastJobsToSpare = 4;

/// One question for an oracle, about a test case of any form.
struct Check {
  /// All that the answer depends on, within one run. Checks with equal identities are made once.
  std::string identity;
  /// Called from a thread of its own, perhaps again. It owns what it needs. Throws Stopped.
  std::function<Outcome(const std::stop_token&)> run;
};

/// Runs checks side by side, and each only once. One that is undecided is never remembered.
class Checker {
 public:
  /// Told of each decided check, from the thread that ran it, one at a time.
  using Journal = std::function<void(const std::string& key, const Outcome&)>;

  struct Pending {
    std::string key;
    std::shared_future<Outcome> outcome;  ///< Its `get` may throw Stopped or Error.
    [[nodiscard]] bool is_ready(std::chrono::milliseconds patience = {}) const;
  };

  /// `circumstances` are what verdicts depend on that can differ between runs. They are part of
  /// each key, so what a run under other circumstances found is never used.
  Checker(int jobs, std::stop_token stop, std::string circumstances = "");
  Checker(const Checker&) = delete;
  Checker& operator=(const Checker&) = delete;
  ~Checker();

  void add_journal(Journal journal);
  /// Adds a check of an earlier run.
  void remember(const std::string& key, const Outcome& outcome);

  Pending start(Check check);
  /// Ends a check whose answer no thread needs any longer.
  void cancel(const Pending& pending);
  void cancel_all();

  [[nodiscard]] int jobs() const { return jobs_; }
  /// Whether work that may prove needless can go on beside the checks for that symptom. Each that
  /// hangs holds a job for long.
  [[nodiscard]] bool has_jobs_to_spare(const Symptom& wanted) const {
    return jobs_ >= kLeastJobsToSpare && wanted.kind != Kind::hang && !disturbs_gpu(wanted);
  }
  /// Every check that was run, lost speculation included.
  [[nodiscard]] int64_t count() const { return count_; }
  /// Those that run or wait for a job.
  [[nodiscard]] int unfinished() const { return unfinished_; }
  /// Why the number of jobs was last lowered; empty if it never was.
  [[nodiscard]] std::string shortage() const;
  void throw_if_stopped() const;

 private:
  struct Entry {
    std::shared_future<Outcome> outcome;
    std::stop_source cancellation;
    std::shared_ptr<std::atomic<bool>> is_undecided = std::make_shared<std::atomic<bool>>();
  };

  void cancel_if(const std::function<bool(const std::string& key)>& is_needless);
  Outcome run(const Check& check, const std::stop_token& stop);
  /// Once more and alone, if another check may be to blame for its outcome.
  Outcome run_undisturbed(const Check& check, const std::stop_token& stop);

  std::stop_token stop_;
  std::string circumstances_;
  std::vector<Journal> journals_;
  std::mutex journal_mutex_;
  mutable std::mutex shortage_mutex_;
  std::string shortage_;
  std::atomic<int> jobs_;
  std::atomic<int64_t> count_ = 0;
  std::atomic<int> unfinished_ = 0;
  std::counting_semaphore<> free_jobs_;
  std::shared_mutex running_;
  std::mutex entrance_;  // So that a check which waits to run alone is not overtaken.
  std::mutex entries_mutex_;
  std::map<std::string, Entry> entries_;
  std::vector<Entry> cancelled_;
};

}  // namespace torch_reduce::search
