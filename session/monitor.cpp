#include "session/monitor.h"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <utility>

#include "support/text.h"

namespace torch_reduce {

Monitor::Monitor(const Options& options)
    : on_progress_(options.on_progress),
      users_stop_(options.stop),
      forward_stop_(options.stop, [this] { stop_.request_stop(); }) {
  if (!options.time_limit) return;
  alarm_ = std::jthread([this, limit = *options.time_limit](const std::stop_token& ended) {
    std::mutex unshared;
    std::unique_lock lock(unshared);
    std::condition_variable_any().wait_until(lock, ended, after(Seconds(limit)),
                                             [] { return false; });
    stop_.request_stop();
  });
}

bool Monitor::attempt(const std::function<void()>& work) {
  try {
    if (status_ == Status::finished) work();
  } catch (const Stopped&) {
    status_ = users_stop_.stop_requested() ? Status::interrupted : Status::time_limit;
  }
  return status_ == Status::finished;
}

void Monitor::tell(Progress progress) const {
  const Cost cost = cost_now();
  progress.checks = cost.checks;
  progress.seconds = cost.seconds;
  if (on_progress_) on_progress_(progress);
}

void Monitor::announce(std::string phase, bool is_milestone) {
  const std::scoped_lock lock(mutex_);
  progress_.phase = std::move(phase);
  progress_.calls = 0;
  tell({.phase = progress_.phase, .size = progress_.size, .is_milestone = is_milestone});
}

void Monitor::notify(std::string message) {
  const std::scoped_lock lock(mutex_);
  tell({.phase = std::move(message),
        .size = progress_.size,
        .is_milestone = true,
        .is_notice = true});
}

void Monitor::set_size(Size size) {
  const std::scoped_lock lock(mutex_);
  progress_.size = size;
}

void Monitor::set_calls(int64_t calls) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(progress_.calls, calls) != calls) tell(progress_);
}

void Monitor::follow(search::Checker& checker) {
  checker_ = &checker;
  checker.add_journal([this](const std::string& /*key*/, const Outcome& outcome) {
    const std::scoped_lock lock(mutex_);
    cost_.checking_seconds += outcome.seconds;
    tell(progress_);
  });
}

void Monitor::add_cost(int64_t checks, Seconds time) {
  const std::scoped_lock lock(mutex_);
  cost_.checks += checks;
  start_ -= std::chrono::duration_cast<Clock::duration>(time);
}

void Monitor::note_fewer_ops() {
  const std::scoped_lock lock(mutex_);
  const Cost now = cost_now();
  cost_.checks_for_ops = now.checks;
  cost_.seconds_for_ops = now.seconds;
}

Cost Monitor::cost() const {
  const std::scoped_lock lock(mutex_);
  return cost_now();
}

Cost Monitor::cost_now() const {
  Cost cost = cost_;
  cost.seconds = Seconds(Clock::now() - start_).count();
  if (checker_ == nullptr) return cost;
  cost.checks += checker_->count();
  if (const std::string shortage = checker_->shortage(); !shortage.empty()) {
    cost.shortage = fmt::format("The run went on with {}, since the machine ran short ({}).",
                                counted(checker_->jobs(), "job"), shortage);
  }
  return cost;
}

void Monitor::log(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::count(log_, text) == 0) log_.push_back(text);
}

std::vector<std::string> Monitor::log() const {
  const std::scoped_lock lock(mutex_);
  return log_;
}

std::string Monitor::note_on(const std::string& loss, const Error& problem) {
  if (problem.cause() == Cause::cannot_write) throw problem;
  if (problem.cause() != Cause::tool)
    return fmt::format("{}: {}.", loss, first_line(problem.what()));
  log(fmt::format("{}: {}", loss, problem.what()));
  return fmt::format("{}, for an error in torch-reduce itself (see {}).", loss, kLogFile);
}

}  // namespace torch_reduce
