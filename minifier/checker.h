#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <semaphore>

#include "graph/store.h"
#include "oracles/oracle.h"

namespace torch_reduce {

/// Runs an oracle's checks side by side, and each only once.
class Checker {
 public:
  /// Told of each finished check, from the thread that ran it, one at a time.
  using Journal = std::function<void(const std::string& key, const Outcome&)>;

  struct Pending {
    std::string key;
    std::shared_future<Outcome> outcome;  ///< Its `get` may throw Stopped or Error.
    [[nodiscard]] bool is_ready(std::chrono::milliseconds patience = {}) const;
  };

  Checker(Oracle& oracle, const Store& store, int jobs, std::stop_token stop);
  Checker(const Checker&) = delete;
  Checker& operator=(const Checker&) = delete;
  ~Checker();

  void set_journal(Journal journal) { journal_ = std::move(journal); }
  /// Adds a check of an earlier run.
  void remember(const std::string& key, const Outcome& outcome);

  // These four are for one thread.
  Pending start(const Program& program, const Target& target);
  Outcome check(const Program& program, const Target& target);
  /// Ends a check whose answer is no longer needed.
  void cancel(const Pending& pending);
  void cancel_all();

  [[nodiscard]] int jobs() const { return jobs_; }
  /// Every candidate handed to the oracle, lost speculation included.
  [[nodiscard]] int64_t count() const { return count_; }
  void throw_if_stopped() const;

 private:
  struct Entry {
    std::shared_future<Outcome> outcome;
    std::stop_source cancellation;
  };

  Outcome run(const Program& program, const Target& target, const std::stop_token& stop);

  Oracle& oracle_;
  const Store& store_;
  std::stop_token stop_;
  Journal journal_;
  std::mutex journal_mutex_;
  std::atomic<int> jobs_;
  std::atomic<int64_t> count_ = 0;
  std::counting_semaphore<> free_jobs_;
  std::map<std::string, Entry> entries_;
  std::vector<Entry> cancelled_;
};

}  // namespace torch_reduce
