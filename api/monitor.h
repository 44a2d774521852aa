#pragma once

#include <mutex>
#include <thread>

#include "minifier/search/checker.h"
#include "report/findings.h"
#include "torch_reduce/torch_reduce.h"

namespace torch_reduce {

/// A run's clock: it stops the run, tells the caller of progress, and keeps the findings' costs.
class Monitor {
 public:
  Monitor(const Options& options, Findings& findings);

  [[nodiscard]] std::stop_token stop() const { return stop_.get_token(); }
  /// Runs the work, and turns an interruption into the findings' status.
  void attempt(const std::function<void()>& work);
  void announce(std::string phase, bool is_milestone = true);
  /// Tells the user something that the next step must not overwrite.
  void notify(std::string message);
  /// Brings the findings' seconds and count of checks up to date.
  void update();

  /// Counts its checks. It must last as long as the monitor is used.
  void follow(search::Checker& checker);
  /// Told of each check from now on.
  void set_journal(search::Checker::Journal journal);
  /// What was spent apart from that checker, or by an earlier run.
  void add_cost(int64_t checks, Seconds time);

 private:
  const Options& options_;
  Findings& findings_;
  std::stop_source stop_;
  std::stop_callback<std::function<void()>> forward_stop_;
  std::jthread alarm_;

  std::mutex mutex_;
  Clock::time_point start_ = Clock::now();
  const search::Checker* checker_ = nullptr;
  search::Checker::Journal journal_;
  int64_t other_checks_ = 0;
  double checking_seconds_ = 0;
  Progress progress_;
};

}  // namespace torch_reduce
