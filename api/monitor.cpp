#include "api/monitor.h"

#include <condition_variable>

#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {

Monitor::Monitor(const Options& options, Findings& findings)
    : options_(options),
      findings_(findings),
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

void Monitor::attempt(const std::function<void()>& work) {
  try {
    work();
    findings_.status = "finished";
  } catch (const Stopped&) {
    findings_.status = options_.stop.stop_requested() ? "interrupted" : "time limit";
  }
  update();
}

void Monitor::announce(std::string phase, bool is_milestone) {
  update();
  const Extent size = findings_.failing ? Extent::of(findings_.failing->program) : findings_.before;
  const std::scoped_lock lock(mutex_);
  progress_ = {std::move(phase),
               {size.ops, size.elements, findings_.source_progress.lines},
               findings_.checks,
               findings_.seconds,
               is_milestone};
  if (options_.on_progress) options_.on_progress(progress_);
}

void Monitor::notify(std::string message) {
  const std::scoped_lock lock(mutex_);
  Progress notice = progress_;
  notice.phase = std::move(message);
  notice.is_milestone = notice.is_notice = true;
  if (options_.on_progress) options_.on_progress(notice);
}

void Monitor::update() {
  const std::scoped_lock lock(mutex_);
  findings_.checks = other_checks_ + (checker_ != nullptr ? checker_->count() : 0);
  findings_.seconds = Seconds(Clock::now() - start_).count();
  findings_.checking_seconds = checking_seconds_;
  if (checker_ != nullptr && !checker_->shortage().empty()) {
    findings_.shortage = "The run went on with " + counted(checker_->jobs(), "job") +
                         ", since the machine ran short (" + checker_->shortage() + ").";
  }
}

void Monitor::follow(search::Checker& checker) {
  checker_ = &checker;
  checker.set_journal([this](const std::string& key, const Outcome& outcome) {
    const std::scoped_lock lock(mutex_);
    if (journal_) journal_(key, outcome);
    checking_seconds_ += outcome.seconds;
    progress_.checks = other_checks_ + checker_->count();
    progress_.seconds = Seconds(Clock::now() - start_).count();
    progress_.is_milestone = false;
    if (options_.on_progress) options_.on_progress(progress_);
  });
}

void Monitor::set_journal(search::Checker::Journal journal) {
  const std::scoped_lock lock(mutex_);
  journal_ = std::move(journal);
}

void Monitor::add_cost(int64_t checks, Seconds time) {
  const std::scoped_lock lock(mutex_);
  other_checks_ += checks;
  start_ -= std::chrono::duration_cast<Clock::duration>(time);
}

}  // namespace torch_reduce
