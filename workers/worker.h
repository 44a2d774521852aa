#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "workers/channel.h"
#include "workers/protocol.h"

namespace torch_reduce {

struct Reply {
  enum class End : uint8_t { answered, failed, died, timed_out };
  End end = End::answered;
  Json message;               ///< If it answered.
  std::string problem;        ///< Otherwise, for the user.
  Cause cause = Cause::tool;  ///< Of the problem.
  Exit exit;                  ///< If it died.
  Announcement last;
  bool is_sound = false;  ///< The worker can take another request.

  /// The answer. Throws Error if there is none.
  Json required() &&;
};

/// A process that answers requests, and whose death or silence is one more reply.
class Worker {
 public:
  /// Starts a process that serves on descriptor 3.
  Worker(const Command& command, const fs::path& scratch);
  /// Takes over a process that a fork server started.
  Worker(Channel channel, const fs::path& scratch);

  /// `limit` applies to each stage that the worker announces, not to its start. Throws Stopped.
  Reply ask(const Json& request, Seconds limit, const std::stop_token& stop);
  void tell(const Json& message) { channel_.send(message); }

  [[nodiscard]] const fs::path& folder() const { return folder_.path(); }
  [[nodiscard]] fs::path log() const { return folder() / "log"; }
  [[nodiscard]] bool is_fresh() const { return requests_ == 0; }

  /// What it has compiled, and what its Python state was changed by.
  std::string holds;
  std::string state;

 private:
  [[nodiscard]] Reply died(Reply reply, const Exit& exit) const;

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
  /// One that `rests` is taken only after the others that suit as well.
  void give_back(std::unique_ptr<Worker> worker, bool rests = false);
  /// For a request that any worker can take, within a generous limit. Throws Stopped.
  Reply ask(const Json& request, const std::stop_token& stop);
  /// Among equals these are taken last, since they take a while to get ready.
  void start_ahead(int count);
  void clear();

 private:
  Start start_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Worker>> idle_;
};

}  // namespace torch_reduce
