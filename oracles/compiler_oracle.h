#pragma once

#include <atomic>

#include "oracles/oracle.h"
#include "support/room.h"
#include "workers/fork_server.h"

namespace torch_reduce {

/// What a check comes to whose worker failed, died or hung. Throws Error if the disk is full.
Outcome outcome_without_answer(const Reply& reply);

/// Eager against compiled, or one device against another, in replaceable worker processes.
class CompilerOracle : public Oracle {
 public:
  CompilerOracle(const Site& site, ForkServer& server, const fs::path& setup,
                 const Isolation& isolation);

  /// The limit for compiling, and for each run.
  void set_timeout(Seconds timeout) { timeout_ = timeout; }
  /// Checks run side by side only as far as their tensors fit in that many bytes.
  void set_room(int64_t bytes) { room_.resize(bytes); }
  void leave_cpu_to(Oracle& other) { for_cpu_ = &other; }
  void start_workers(int count) { pool_.start_ahead(count); }
  void end_workers() { pool_.clear(); }

  Outcome check(const Program& program, const Target& target, const std::stop_token& stop) override;
  /// Writes the bytes that a function of the backend's file gives for the program. Throws Error.
  void write_file(const Program& program, Target target, const std::string& function,
                  const fs::path& file, const std::stop_token& stop);

 private:
  const Site& site_;
  WorkerPool::Start start_worker_;
  WorkerPool pool_;
  Room room_;
  Oracle* for_cpu_ = nullptr;
  std::atomic<int> running_checks_ = 0;
  std::atomic<bool> has_reserve_ = false;
  std::atomic<Seconds> timeout_{Seconds(600)};
};

}  // namespace torch_reduce
