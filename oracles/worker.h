#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "support/channel.h"
#include "support/json.h"

namespace torch_reduce {

/// A process that answers requests, and whose death or silence is one more answer.
class Worker {
 public:
  struct Reply {
    enum class End : uint8_t { answered, died, timed_out };
    End end = End::answered;
    Json message;
    Exit exit;          ///< If it died.
    std::string stage;  ///< The last that it announced.
    int run = 0;
  };

  /// Starts a process that serves on descriptor 3.
  Worker(const Command& command, const fs::path& scratch);
  /// Takes over a process that a fork server started.
  Worker(Channel channel, const fs::path& scratch);

  /// `limit` applies to each stage that the worker announces, not to its start. Throws Stopped.
  Reply ask(const Json& request, Seconds limit, const std::stop_token& stop);
  void tell(const Json& message) { channel_.send(message); }

  [[nodiscard]] const fs::path& folder() const { return folder_.path(); }
  [[nodiscard]] fs::path log() const { return folder() / "log"; }
  [[nodiscard]] std::string last_words() const;
  [[nodiscard]] bool is_fresh() const { return requests_ == 0; }

  /// What it has compiled, and what its Python state was changed by.
  std::string holds;
  std::string state;

 private:
  TemporaryFolder folder_;
  std::unique_ptr<Process> process_;
  Channel channel_;
  int requests_ = 0;
};

/// Idle workers. One that is taken and not given back, after a failure say, simply ends.
class WorkerPool {
 public:
  using Start = std::function<std::unique_ptr<Worker>()>;
  /// The higher the better; below zero for a worker that must not be used.
  using Suitability = std::function<int(const Worker&)>;

  explicit WorkerPool(Start start) : start_(std::move(start)) {}

  /// If no idle worker suits, the one that has waited longest makes room for a new one.
  std::unique_ptr<Worker> take(const Suitability& suitability = [](const Worker&) { return 0; });
  void give_back(std::unique_ptr<Worker> worker);
  void start_ahead(int count);
  void clear();

 private:
  Start start_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Worker>> idle_;
};

}  // namespace torch_reduce
