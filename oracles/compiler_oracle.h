#pragma once

#include <atomic>

#include "oracles/inspection.h"
#include "oracles/rounding.h"
#include "support/memory_budget.h"
#include "workers/fork_server.h"

namespace torch_reduce {

/// What a check comes to whose worker failed, died or hung. Throws Error if the disk is full.
Outcome outcome_without_answer(const Reply& reply);

/// Eager against compiled, or one device against another, in replaceable worker processes.
class CompilerOracle : public Oracle, public Inspector {
 public:
  /// Its workers are spread over the GPUs at those positions.
  CompilerOracle(const Workspace& workspace, ForkServer& server, const fs::path& setup,
                 const Isolation& isolation, std::vector<int> gpus = {});

  /// The limit for compiling, and for each run.
  void set_timeout(Seconds timeout) { timeout_ = timeout; }
  /// Checks run side by side only as far as their tensors fit in that many bytes.
  void set_memory(int64_t bytes) { budget_.resize(bytes); }
  void leave_cpu_to(Oracle& other) { for_cpu_ = &other; }
  void start_workers(int count) { pool_.start_ahead(count); }
  /// From now on that many are kept ready for the tasks that need a new worker.
  void keep_spares(int count);
  void end_workers();

  Outcome check(const Graph& graph, const Target& target, const std::stop_token& stop) override;
  /// Writes the bytes that a function of the backend's file gives for the graph. Throws Error.
  void write_file(const Graph& graph, Target target, const std::string& function,
                  const fs::path& file, const std::stop_token& stop);
  Inspection inspect(const Graph& graph, const Target& target, const fs::path& folder,
                     const std::string& other_code, const std::stop_token& stop) override;
  Outcome run_script(const ScriptRequest& request, const std::stop_token& stop) override;
  /// Throws Error.
  std::vector<SegmentErrors> measure_rounding(const Graph& exposed, const Target& target,
                                              const RoundingRequest& request,
                                              const std::stop_token& stop);
  /// A question about syntax, which needs no state.
  Json ask(const std::string& task, Json request, const std::stop_token& stop);

 private:
  std::unique_ptr<Worker> new_worker();

  const Workspace& workspace_;
  GpuRotation gpus_;
  WorkerPool::Start start_worker_;
  WorkerPool spares_;
  std::atomic<bool> keeps_spares_ = false;
  WorkerPool pool_;
  MemoryBudget budget_;
  Oracle* for_cpu_ = nullptr;
  std::atomic<int> running_checks_ = 0;
  std::atomic<bool> has_reserve_ = false;
  std::atomic<Seconds> timeout_{Seconds(600)};
};

}  // namespace torch_reduce
