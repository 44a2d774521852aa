#pragma once

#include <mutex>
#include <thread>

#include "minifier/search/checker.h"
#include "report/findings.h"
#include "support/error.h"
#include "torch_reduce/torch_reduce.h"

namespace torch_reduce {

/// A run's clock and log: it stops the run, tells the caller of progress, and counts the cost.
class Monitor {
 public:
  explicit Monitor(const Options& options);

  [[nodiscard]] std::stop_token stop() const { return stop_.get_token(); }
  /// Runs the work, unless earlier work was interrupted. Returns whether all has run to its end.
  bool attempt(const std::function<void()>& work);
  [[nodiscard]] Status status() const { return status_; }
  /// Stops the work that still goes on beside a run that has ended.
  void abandon() { stop_.request_stop(); }

  void announce(std::string phase, bool is_milestone = true);
  /// Tells the user something that the next phase must not overwrite.
  void notify(std::string message);
  void set_size(Size size);
  /// Those that the present phase has compared.
  void set_calls(int64_t calls);

  /// Counts its checks. It must last as long as the monitor is used.
  void follow(search::Checker& checker);
  /// What was spent apart from that checker, or by an earlier run.
  void add_cost(int64_t checks, Seconds time = {});
  void note_fewer_ops();
  [[nodiscard]] Cost cost() const;

  /// For an error of our own, which means nothing to the user.
  void log(const std::string& text);
  [[nodiscard]] std::vector<std::string> log() const;
  /// A sentence on what the run goes on without, and why. Throws the error again if the disk is
  /// full.
  std::string note_on(const std::string& loss, const Error& problem);

 private:
  [[nodiscard]] Cost cost_now() const;
  void tell(Progress progress) const;

  std::function<void(const Progress&)> on_progress_;
  std::stop_token users_stop_;
  std::stop_source stop_;
  std::stop_callback<std::function<void()>> forward_stop_;
  std::jthread alarm_;
  std::atomic<Status> status_ = Status::finished;

  mutable std::mutex mutex_;
  std::vector<std::string> log_;
  Clock::time_point start_ = Clock::now();
  const search::Checker* checker_ = nullptr;
  Cost cost_;  // Without that checker's checks.
  Progress progress_;
};

}  // namespace torch_reduce
