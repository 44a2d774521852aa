#include "minifier/checker.h"

#include "graph/python/printer.h"
#include "oracles/serialise.h"
#include "support/json.h"
#include "support/slot.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr int kMostAttempts = 3;

/// By the printed text, so that two edits with one result share a check.
std::string key_of(const Program& program, const Target& target, const Store& store) {
  const PythonText text = to_python(program, store);
  std::string identity = text.function + text.inputs + to_text({target, program.seed});
  for (const auto& base : text.saved) identity += to_text({base.fill.file, base.dtype, base.sizes});
  for (const auto& setting : program.settings) identity += setting.name + "=" + setting.python;
  return digest(identity);
}

}  // namespace

bool Checker::Pending::is_ready(std::chrono::milliseconds patience) const {
  return outcome.wait_for(patience) == std::future_status::ready;
}

Checker::Checker(Oracle& oracle, const Store& store, int jobs, std::stop_token stop)
    : oracle_(oracle), store_(store), stop_(std::move(stop)), jobs_(jobs), free_jobs_(jobs) {}

Checker::~Checker() {
  for (auto& [key, entry] : entries_) entry.cancellation.request_stop();
  for (auto& [key, entry] : entries_) entry.outcome.wait();
  for (auto& entry : cancelled_) entry.outcome.wait();
}

void Checker::remember(const std::string& key, const Outcome& outcome) {
  std::promise<Outcome> known;
  known.set_value(outcome);
  entries_[key] = {known.get_future()};
}

void Checker::throw_if_stopped() const {
  if (stop_.stop_requested()) throw Stopped();
}

Checker::Pending Checker::start(const Program& program, const Target& target) {
  throw_if_stopped();
  const auto key = key_of(program, target, store_);
  const auto [place, is_new] = entries_.try_emplace(key);
  Entry& entry = place->second;
  if (is_new) {
    entry.outcome = std::async(
        std::launch::async, [this, key, program, target, cancellation = entry.cancellation] {
          const std::stop_callback forward(stop_, [&] { cancellation.request_stop(); });
          Outcome outcome = run(program, target, cancellation.get_token());
          const std::scoped_lock lock(journal_mutex_);
          if (journal_ && outcome.verdict != Verdict::inconclusive) journal_(key, outcome);
          return outcome;
        });
  }
  return {key, entry.outcome};
}

Outcome Checker::check(const Program& program, const Target& target) {
  return start(program, target).outcome.get();
}

void Checker::cancel(const Pending& pending) {
  const auto entry = entries_.find(pending.key);
  if (entry == entries_.end() || pending.is_ready()) return;
  entry->second.cancellation.request_stop();
  cancelled_.push_back(entry->second);
  entries_.erase(entry);
}

void Checker::cancel_all() {
  std::vector<Pending> all;
  all.reserve(entries_.size());
  for (const auto& [key, entry] : entries_) all.push_back({key, entry.outcome});
  for (const Pending& pending : all) cancel(pending);
}

Outcome Checker::run(const Program& program, const Target& target, const std::stop_token& stop) {
  for (int attempt = 1;; ++attempt) {
    {
      const Slot slot(free_jobs_, stop);
      ++count_;
      Outcome outcome = oracle_.check(program, target, stop);
      if (outcome.verdict != Verdict::inconclusive || attempt == kMostAttempts) return outcome;
    }
    // The machine ran out of something, so from now on fewer checks share it.
    int jobs = jobs_;
    if (jobs > 1 && jobs_.compare_exchange_strong(jobs, jobs - 1)) free_jobs_.acquire();
  }
}

}  // namespace torch_reduce
