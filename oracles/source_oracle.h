#pragma once

// The reducer's side of python/torch_reduce/source/service.py.

#include <atomic>
#include <map>

#include "oracles/fresh_run.h"
#include "oracles/source_messages.h"
#include "workers/fork_server.h"

namespace torch_reduce {

struct SourceSetting {
  Surroundings surroundings;
  Isolation isolation;
  fs::path setup;
  int64_t seed = 0;
  std::optional<double> rtol;
  std::optional<double> atol;
  double seconds = 0;         ///< For one run.
  int64_t memory = 0;         ///< Bytes, for one run.
  std::vector<int> gpus;      ///< The positions of those that the workers are spread over.
  bool keeps_spares = false;  ///< Processes for the next runs, with a CUDA context each.
};

/// Runs Python programs in isolation, with and without compilation.
class SourceOracle {
 public:
  /// The server's workers must not have started CUDA, since each run is a fork of one.
  SourceOracle(const Workspace& workspace, ForkServer& server, SourceSetting setting);

  /// Compiles only what is valid without. Called from many threads at once. Throws Stopped.
  /// With the text that it was `edited_from`, the CPU may tell that it is invalid.
  Outcome check(const Source& source, const std::stop_token& stop,
                const std::string& edited_from = "");
  /// Another question that runs it once. Called from many threads too.
  template <typename Question>
  question::RunResult run(const Question& question, const Source& source,
                          const std::stop_token& stop) {
    return run(Question::kMethod, question, source, stop);
  }
  /// A question about syntax. One worker takes them all, and remembers the edits that it listed
  /// last. Throws Error.
  template <typename Question>
  Question::Answer ask(const Question& question, const std::stop_token& stop) {
    return ask(Question::kMethod, question, stop).template get<typename Question::Answer>();
  }

  /// Before the first run.
  void keep_spares() { setting_.keeps_spares = true; }
  /// From now on, a run that takes far more time or memory than this program's is invalid.
  void set_limits_by(const Source& checked, bool limits_time);
  /// The lines that were running when a checked program went wrong, the outermost first.
  [[nodiscard]] std::vector<int> fault_lines(const Source& source) const;
  /// Runs with the compiler on since the last call, lost speculation included.
  int64_t take_count_of_runs() { return compiled_runs_.exchange(0); }

 private:
  struct Trace {
    std::vector<int> lines;
    double plain_seconds = 0;
    double seconds = 0;
    int64_t memory = 0;
  };

  std::unique_ptr<Worker> start_worker();
  Json request(const std::string& method, const Json& arguments) const;
  Json ask(const std::string& method, const Json& arguments, const std::stop_token& stop);
  question::RunResult run(const std::string& method, const Json& arguments, const Source& source,
                          const std::stop_token& stop);

  ForkServer& server_;
  fs::path cache_;
  TemporaryFolder shared_;
  mutable std::mutex mutex_;
  SourceSetting setting_;
  GpuRotation gpus_;
  double plain_seconds_;
  std::map<std::string, Trace> traces_;  // By the digest of a text.
  std::atomic<int64_t> compiled_runs_ = 0;
  WorkerPool pool_;
  std::mutex reader_mutex_;
  std::unique_ptr<Worker> reader_;
};

Outcome outcome_of(const question::RunResult& result);

}  // namespace torch_reduce
