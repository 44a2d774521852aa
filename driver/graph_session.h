#pragma once

#include "driver/reproducer_files.h"
#include "minifier/graph_checker.h"
#include "oracles/compiler_oracle.h"
#include "oracles/file_oracle.h"
#include "session/context.h"

namespace torch_reduce {

/// The workers and oracles that check graphs, from a run's first check to its last.
class GraphSession {
 public:
  /// As WorkerSet's.
  GraphSession(const RunContext& context, bool of_program);

  WorkerSet& workers() { return workers_; }
  /// The first call starts the oracle that the options call for, with as many jobs as the machine
  /// has room for with that graph.
  GraphChecker& checker_for(const Graph& graph);
  /// The same for any graph of the only GPU, if that has ample room even now.
  void start_ahead_on_gpu();
  GraphChecker& checker() { return checker_.value(); }
  /// Null if the user has their own oracle.
  CompilerOracle* compiler() { return compiler_oracle_ ? &*compiler_oracle_ : nullptr; }
  /// Before a phase that has workers of its own, since on a GPU each idle one holds a context.
  void end_workers();

  /// For the culprit's steps, each of which would otherwise wait for a new CUDA context.
  void keep_spare_workers();

  /// Whether other work can go on beside the checks of that test case, and leave them as they are.
  [[nodiscard]] bool has_jobs_to_spare(const Failing& failing) const;
  /// With more than one job, starts the slow work that follows the search, for a likely result.
  void anticipate(const Failing& likely, const Target& target, const ReproducerStyle& style);
  /// Starts the reproducer in a fresh process, unless that is under way. Throws Error if it cannot
  /// be isolated.
  std::future<Outcome>& begin_run(const Failing& failing, const Target& target,
                                  const ReproducerStyle& style);
  std::shared_future<std::string> environment();

 private:
  void start_checker(Oracle& oracle, int jobs);
  Oracle& start_own_oracle();
  Oracle& start_compiler_oracle(const std::string& device, const ServerPool::Capacity& capacity);

  // In the order in which they must end.
  RunContext context_;
  WorkerSet workers_;
  std::optional<CompilerOracle> cpu_oracle_;  // Beside that of a GPU.
  std::optional<CompilerOracle> compiler_oracle_;
  std::optional<FileOracle> own_oracle_;
  int spare_workers_ = 0;
  std::optional<GraphChecker> checker_;
  /// They are waited for, since a process that is killed can leave half a binary in the cache.
  std::map<std::string, std::future<Outcome>> fresh_runs_;
  std::shared_future<std::string> environment_;
};

/// For one more check of a result: the generated code, and a better estimate of a failure rate.
Target target_for_details(const Symptom& symptom, const Target& of_search);

}  // namespace torch_reduce
