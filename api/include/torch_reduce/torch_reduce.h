#pragma once

// The library behind the torch-reduce command. It never prints and never exits. Its functions
// throw std::runtime_error, with a message for the user, when input is bad or nothing can be
// checked.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#define TORCH_REDUCE_API __attribute__((visibility("default")))

namespace torch_reduce {

struct Size {
  int64_t ops = 0;
  int64_t elements = 0;  ///< Of all inputs and weights.
  int64_t lines = 0;     ///< Of Python; 0 where they were not counted.
};

struct Progress {
  std::string phase;
  Size size;
  int64_t checks = 0;
  double seconds = 0;
  bool is_milestone = false;  ///< A new step, or a smaller program; not just one more check.
  bool is_notice = false;     ///< `phase` is a message that should stay in view.
  int64_t calls = 0;          ///< Of compiled code, compared so far while the user's program runs.
};

/// Interpreters and compiled kernels that stay warm from one call to the next. Calls that share
/// them run one after another.
struct Workers;
TORCH_REDUCE_API std::shared_ptr<Workers> make_workers(const std::filesystem::path& cache = {});
TORCH_REDUCE_API std::shared_ptr<Workers> make_workers(const std::filesystem::path& cache,
                                                       bool lasting_cache);

/// docs/commands.md describes each under the name of its flag.
struct Options {
  std::filesystem::path source;
  std::vector<std::string> script_arguments;
  std::filesystem::path inputs;
  std::vector<std::string> input_specs;

  std::string backend = "inductor";
  std::map<std::string, std::string> compile_options;  ///< The values are JSON.
  std::string device;                                  ///< Empty for CUDA where there is one.
  std::string reference_device;
  bool grad = false;
  std::filesystem::path setup;
  std::vector<std::string> pythons;
  std::optional<double> rtol;
  std::optional<double> atol;
  std::string test;
  /// The caller's own oracle: whether the candidate in this folder (model.pt, model.pt2,
  /// inputs.pt and repro.py) still fails. With several jobs, several threads call it at once.
  std::function<bool(const std::filesystem::path&)> predicate;
  std::string sanitize;

  int jobs = 0;  ///< 0 for as many as the machine allows.
  std::optional<double> timeout;
  std::optional<double> time_limit;
  int64_t seed = 0;
  bool explain = true;
  std::filesystem::path output = "reduced";
  std::filesystem::path cache;
  std::shared_ptr<Workers> workers;  ///< Null to start new ones, with `cache`.

  /// Called from any thread, but from one at a time.
  std::function<void(const Progress&)> on_progress;
  /// Ends the run within seconds, with the best result so far.
  std::stop_token stop;

  /// A program and its arguments, in place of `source`.
  std::vector<std::string> command;
  int64_t max_calls = 0;  ///< 0 for no limit.

  /// The flags that were given, even if at their default, so that a resumed run obeys or refuses
  /// those too. The command and the Python library fill it in.
  std::set<std::string> named;

  bool workaround = true;     ///< Look for a workaround, if `explain` is on too.
  bool lasting_cache = true;  ///< Without `cache`, keep kernels in the user's cache folder.
  std::string versions;       ///< Such as "2.8..2.14".
  /// "pt" or "pt2", for only that model file in the folder of a candidate. Empty for both.
  std::string candidate_format;
  bool unconfined = false;  ///< Reruns may use the real files and network.
  std::filesystem::path libtorch;
  std::filesystem::path reference;
  std::string reference_dtype;
  std::string reference_python;
};

struct Trigger {
  std::string factor;
  std::string text;
};

/// A change with which the fault is gone; docs/workarounds.md has the details.
struct Cure {
  std::string change;
  std::string lines;      ///< Python to paste.
  std::string proven_on;  ///< "command", "model" or "reproducer".
};

/// The main fields of result.json, which `json` holds whole.
struct Result {
  std::string status;   ///< "finished", "interrupted" or "time limit".
  std::string verdict;  ///< "mismatch", "noise" or "match"; empty if stopped before one.
  std::string kind;     ///< Of a mismatch.
  std::string message;
  Size before;
  Size after;
  int64_t checks = 0;
  double seconds = 0;
  std::string first_failing_stage;
  std::vector<Trigger> conditions;
  std::vector<std::string> notes;
  std::filesystem::path reproducer;  ///< Empty if none was written.
  std::string json;
  std::vector<Cure> ways_out;   ///< The best first.
  std::filesystem::path patch;  ///< Of the first; empty if none was written.
  std::string summary;          ///< At most 12 lines for a person, as the command prints them.

  [[nodiscard]] bool found_fault() const { return verdict == "mismatch"; }
};

/// The verdict alone. Writes nothing.
TORCH_REDUCE_API Result check(const Options& options);
/// The verdict and what triggers the fault, without reducing. Writes nothing.
TORCH_REDUCE_API Result explain(const Options& options);
/// Checks, reduces, explains and reports into `options.output`. A source that is the folder of an
/// earlier run resumes there.
TORCH_REDUCE_API Result reduce(const Options& options);
/// Writes a run's report.md and report.html again, from its result.json.
TORCH_REDUCE_API void write_reports(const std::filesystem::path& folder);

/// Many models, whose results are grouped by fault.
struct Batch {
  std::vector<Options> models;  ///< Their `output`, `workers`, `on_progress` and `stop` are unused.
  std::filesystem::path output = "reduced";
  std::string ray;  ///< The address of a Ray cluster; empty for this machine.
  std::function<void(const Progress&)> on_progress;
  std::stop_token stop;
};

struct BatchResult {
  std::string status;  ///< "finished" or "interrupted".
  int64_t faults = 0;  ///< Distinct ones.
  int64_t mismatches = 0;
  int64_t matches = 0;
  int64_t noise = 0;
  int64_t errors = 0;
  std::string json;  ///< index.json.
};

/// Reduces what an earlier call on the same folder has not, and writes index.md and index.json.
TORCH_REDUCE_API BatchResult reduce_all(const Batch& batch);

/// Sampled checks inside a real job. docs/guard.md describes them.
struct Guard {
  double overhead = 3;            ///< In percent of the job's time. 100 checks every call.
  std::string on_fault = "warn";  ///< Or "raise" or "eager".
  std::filesystem::path output = "faults";
  double max_disk = 20;  ///< In GB, for all saved faults together.
};

struct GuardedJob {
  std::map<std::string, std::string> environment;  ///< With these variables, a command is guarded.
  std::filesystem::path logs;
};

/// Makes the folder for one job's logs. Throws if it cannot be written.
TORCH_REDUCE_API GuardedJob prepare_job(const Guard& guard);

/// What each interpreter can test and what it lacks, for a person; by default, the library's own.
TORCH_REDUCE_API std::string doctor(const std::vector<std::string>& pythons = {});

TORCH_REDUCE_API std::string version();

}  // namespace torch_reduce
