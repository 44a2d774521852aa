#pragma once

// The reducer's side of python/torch_reduce/source/service.py.

#include <atomic>
#include <map>

#include "oracles/outcome.h"
#include "oracles/source.h"
#include "workers/fork_server.h"

namespace torch_reduce {

/// What a program from the user's source finds around it.
struct Surroundings {
  fs::path folder;
  Environment variables;  ///< Added to the user's own.
};

/// The variables through which such a program reads the words of the user's command, so that its
/// text need not hold them. Of `--name=value`, the value.
Environment argument_variables(const std::vector<std::string>& command);

struct SourceSetting {
  Surroundings surroundings;
  Isolation isolation;
  fs::path setup;
  int64_t seed = 0;
  std::optional<double> rtol;
  std::optional<double> atol;
  double seconds = 0;  ///< For one run.
  int64_t memory = 0;  ///< Bytes, for one run.
};

/// Runs Python programs in isolation, with and without compilation.
class SourceOracle {
 public:
  /// The server's workers must not have started CUDA, since each run is a fork of one.
  SourceOracle(const Site& site, ForkServer& server, SourceSetting setting);

  /// Compiles only what is valid without. Called from many threads at once. Throws Stopped.
  Outcome check(const Source& source, const std::stop_token& stop);
  /// Whether it shows the symptom as its reader will run it: unwatched, in a new interpreter.
  bool verify(const Source& reproducer, const Symptom& symptom, bool has_users_files,
              const std::stop_token& stop);
  /// Another question that runs it once. With whether it ends by its own assertion.
  std::pair<Outcome, bool> run_as(const std::string& question, const Source& source,
                                  const Json& arguments, const std::stop_token& stop);
  /// A question about syntax. One worker takes them all, and remembers the edits that it listed
  /// last. For one thread. Throws Error.
  Json ask(const std::string& question, const Json& arguments, const std::stop_token& stop);

  /// As `ask`.
  Exposure exposure_of(const Source& reproducer, const Symptom& symptom,
                       const std::stop_token& stop);

  /// From now on, a run that takes far more time or memory than this program's is invalid.
  void set_limits_by(const Source& checked, bool limits_time);
  /// The lines that were running when a checked program went wrong, the outermost first.
  [[nodiscard]] std::vector<int> fault_lines(const Source& source) const;
  /// Whether it was checked, and was valid.
  [[nodiscard]] bool was_compiled(const std::string& text) const;
  /// Runs with the compiler on, lost speculation included.
  [[nodiscard]] int64_t compiled_runs() const { return compiled_runs_; }

 private:
  struct Trace {
    std::vector<int> lines;
    double plain_seconds = 0;
    double seconds = 0;
    int64_t memory = 0;
  };

  std::unique_ptr<Worker> start_worker();
  Json request(const std::string& question, const Json& arguments) const;
  Reply run(const std::string& question, const Source& source, const Json& arguments,
            const std::stop_token& stop);

  ForkServer& server_;
  fs::path cache_;
  TemporaryFolder shared_;
  mutable std::mutex mutex_;
  SourceSetting setting_;
  double plain_seconds_;
  std::map<std::string, Trace> traces_;  // By the digest of a text.
  std::atomic<int64_t> compiled_runs_ = 0;
  WorkerPool pool_;
  std::unique_ptr<Worker> reader_;
};

/// Whether a run without the watch ends badly by itself.
bool ends_program(Kind kind);
/// Whether two exceptions have one type.
bool same_type(const Symptom& first, const Symptom& second);

}  // namespace torch_reduce
