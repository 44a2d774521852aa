#include "minifier/search/checker.h"

#include <utility>

#include "support/counted.h"
#include "support/gpus.h"
#include "support/slot.h"
#include "support/text.h"

namespace torch_reduce::search {

bool Checker::Pending::is_ready(std::chrono::milliseconds patience) const {
  return outcome.wait_for(patience) == std::future_status::ready;
}

Checker::Checker(int jobs, std::stop_token stop, std::string circumstances)
    : stop_(std::move(stop)),
      circumstances_(std::move(circumstances)),
      jobs_(jobs),
      free_jobs_(jobs) {}

Checker::~Checker() {
  for (auto& [key, entry] : entries_) entry.cancellation.request_stop();
  for (auto& [key, entry] : entries_) entry.outcome.wait();
  for (auto& entry : cancelled_) entry.outcome.wait();
}

void Checker::add_journal(Journal journal) {
  const std::scoped_lock lock(journal_mutex_);
  journals_.push_back(std::move(journal));
}

void Checker::remember(const std::string& key, const Outcome& outcome) {
  std::promise<Outcome> known;
  known.set_value(outcome);
  const std::scoped_lock lock(entries_mutex_);
  entries_.try_emplace(key, Entry{known.get_future()});
}

void Checker::throw_if_stopped() const {
  if (stop_.stop_requested()) throw Stopped();
}

std::string Checker::shortage() const {
  const std::scoped_lock lock(shortage_mutex_);
  return shortage_;
}

Checker::Pending Checker::start(Check check) {
  throw_if_stopped();
  const auto key = digest(circumstances_ + check.identity);
  const std::scoped_lock lock(entries_mutex_);
  Entry& entry = entries_[key];
  if (*entry.is_undecided) cancelled_.push_back(std::exchange(entry, {}));
  if (!entry.outcome.valid()) {
    const auto work = [this, key, entry](const Check& own, std::unique_ptr<Counted> /*count*/) {
      const std::stop_callback forward(stop_, [&] { entry.cancellation.request_stop(); });
      Outcome outcome = run(own, entry.cancellation.get_token());
      *entry.is_undecided = !outcome.is_decided();
      const std::scoped_lock journals(journal_mutex_);
      for (const Journal& journal : journals_) {
        if (outcome.is_decided()) journal(key, outcome);
      }
      return outcome;
    };
    entry.outcome = std::async(std::launch::async, work, std::move(check),
                               std::make_unique<Counted>(unfinished_));
  }
  return {key, entry.outcome};
}

void Checker::cancel_if(const std::function<bool(const std::string& key)>& is_needless) {
  const std::scoped_lock lock(entries_mutex_);
  std::erase_if(entries_, [&](auto& known) {
    auto& [key, entry] = known;
    if (!is_needless(key) || Pending{key, entry.outcome}.is_ready()) return false;
    cancelled_.emplace_back(entry).cancellation.request_stop();
    return true;
  });
}

void Checker::cancel(const Pending& pending) {
  cancel_if([&](const std::string& key) { return key == pending.key; });
}

void Checker::cancel_all() {
  cancel_if([](const std::string& /*key*/) { return true; });
}

Outcome Checker::run_undisturbed(const Check& check, const std::stop_token& stop) {
  std::unique_lock entrance(entrance_);
  std::shared_lock beside_others(running_);
  entrance.unlock();
  Outcome outcome = check.run(stop);
  const std::string& said =
      outcome.symptoms.empty() ? outcome.message : outcome.symptoms[0].message;
  if (jobs_ == 1 || !may_be_of_other_process(said)) return outcome;
  beside_others.unlock();
  entrance.lock();
  const std::scoped_lock alone(running_);
  return check.run(stop);
}

Outcome Checker::run(const Check& check, const std::stop_token& stop) {
  constexpr int kMostAttempts = 3;
  for (int attempt = 1;; ++attempt) {
    {
      const Slot slot(free_jobs_, stop);
      ++count_;
      Outcome outcome = run_undisturbed(check, stop);
      if (outcome.verdict != Verdict::inconclusive || attempt == kMostAttempts) return outcome;
      const std::scoped_lock lock(shortage_mutex_);
      if (jobs_ > 1) shortage_ = outcome.message;
    }
    // The machine ran out of something, so from now on fewer checks share it.
    int jobs = jobs_;
    if (jobs > 1 && jobs_.compare_exchange_strong(jobs, jobs - 1)) free_jobs_.acquire();
  }
}

}  // namespace torch_reduce::search
