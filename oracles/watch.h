#pragma once

// The reducer's side of python/torch_reduce/watch, which runs inside the user's own processes.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "graph/steps.h"
#include "oracles/outcome.h"
#include "support/json_fields.h"
#include "workers/isolation.h"

namespace torch_reduce {

/// A call of compiled code in the user's program.
struct Place {
  std::string file;
  int line = 0;
  std::string module;
  std::string function;
  int64_t call = 0;     ///< Of that function in that process, from 1.
  std::string process;  ///< Empty for the only or the first one.
  bool in_backward = false;
  std::string test;         ///< The id of the pytest test that is running.
  int rank = 0, ranks = 1;  ///< As its launcher has set them.
};

/// What an all-clear rests on.
struct Compared {
  int64_t processes = 0;
  int64_t graphs = 0;
  int64_t calls = 0;
  int64_t backward_passes = 0;
  int64_t skipped = 0;  ///< Runs of compiled code that could not be compared.
  /// All that the op check has seen. `calls` are then those that it has compared, and `graphs`
  /// their kinds.
  int64_t op_calls = 0;
};

/// How a rerun differs from the program as it is written. reruns/conditions.py has the meanings.
struct Conditions {
  bool compiles = true;
  std::string backend = "own";
  bool aligns_random = false;
  bool reseeds = false;
  bool says_compiling = false;
  bool is_disturbed = false;
  std::optional<int> jitter;
  bool retraces = false;
  std::map<std::string, std::string> refused;
};

/// With neither, it is float64.
struct OpReference {
  std::string device;
  std::string python;
};

struct WatchRequest {
  bool checks_graphs = true;
  std::optional<Conditions> rerun;          ///< Such a run is seeded, and leaves a trace.
  std::optional<OpReference> op_reference;  ///< The op check takes the graph check's place.
  std::string backend;                      ///< Takes the place of the program's own.
  fs::path setup;
  fs::path store;
  fs::path bytecode;      ///< `watch_command` sets it.
  fs::path reference;     ///< The exported program of a package that the program only loads.
  bool captures = false;  ///< Capture the graph that differs.
  bool surveys = false;   ///< Capture each graph's first call.
  std::optional<Place> capture_at;  ///< The run ends there.
  int64_t max_calls = 0;
  std::optional<double> rtol;
  std::optional<double> atol;
  bool profiles = false;       ///< Tell where the compiled code lies.
  bool times = false;          ///< At the end, time the call that differs by making it again.
  std::optional<Place> timed;  ///< To be timed instead.
  bool tells_passes = false;   ///< Also tell what Inductor does with the graphs.
  std::map<std::string, std::string> served;  ///< The patched files, by the real ones.
};

struct CallFault {
  Place place;
  Symptom symptom;
  std::string subject;  ///< What differs, such as `result[0]`.
  Place location;       ///< The place, with the line and module that the fault itself points to.
};

struct CapturedSteps {
  Steps steps;
  bool has_marks = false;  ///< The program itself marks sizes as dynamic.
};

struct CapturedCall {
  fs::path file;
  std::string backend;  ///< As --backend takes it; empty if the program's own cannot be copied.
  Place place;
  bool is_loud = false;  ///< Its noise is loud enough to hide a fault.
  bool is_first_noise = false;
  bool is_whole_call = false;  ///< Without Dynamo.
  std::vector<CapturedSteps>
      steps;  ///< Guesses at what the calls before it did; the likeliest first.
};

struct SkippedCall {
  Place place;
  std::string reason;
  std::string eager_raises;  ///< The type of what its graph raised eagerly, if that is the reason.
};

/// A process that was in a call when it ended, or when its time ran out.
struct Unfinished {
  Place place;
  bool is_judging = false;  ///< In our code, not in the program's.
  double since = 0;
};

/// One of AOTInductor, which the program has not made itself.
struct LoadedPackage {
  fs::path file;
  fs::path reference;
  std::string function;  ///< As the places of its calls name it.
};

/// What the processes of one run have told.
struct Watched {
  std::optional<Exit> exit;  ///< Nothing if the run was ended from here.
  Seconds length{0};
  bool timed_out = false;
  bool reached_max_calls = false;
  std::string failure;  ///< Our own, or the machine's.
  std::string last_words;
  std::vector<std::string> log;       ///< Our own errors, after which the run went on.
  std::vector<std::string> refusals;  ///< Of this run, or of the isolated rerun that judged it.
  fs::path events;                    ///< The file of all that was told.
  std::optional<CallFault> fault;
  std::optional<Unfinished> unfinished;
  std::vector<CallFault> raised;  ///< The first exception of each type from each function.
  std::optional<CallFault> uncaught;
  std::vector<SkippedCall> skipped;
  std::vector<Place> dynamo_calls;   ///< The first of each function that torch.compile was given.
  std::vector<std::string> created;  ///< The files and folders that the program has made.
  std::set<std::string> ops_without_reference;
  bool has_unwatched_process = false;
  bool calls_trace = false;     ///< One of TorchScript, which it has made from Python code.
  bool reuses_outputs = false;  ///< Their memory, which only the whole program can show to do harm.
  std::optional<Outcome> noise;
  std::optional<LoadedPackage> package;  ///< That of the latest call of any package.

  std::vector<CapturedCall> captures;  ///< Of the fault, the likeliest first.
  std::vector<std::string> reasons;    ///< Why those may lose it.
  std::vector<CapturedCall> surveys;
  std::vector<CapturedCall> archives;  ///< Of torch.export.

  Compared compared;
  // Of the call that differs, or else of the first.
  int64_t ops = 0;
  int64_t elements = 0;
  std::string device;
  std::string backend;
  std::string python;
  std::string pytorch;
};

/// The folder through which the processes of one run report. Those outside the reducer's own
/// process groups end with it.
class Watch {
 public:
  /// The folder must be empty, and outlast the use of any capture.
  Watch(fs::path folder, const WatchRequest& request);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  /// Takes in what has been told. True once the program need not go on: there is a fault, or a
  /// call has lasted longer than `timeout`.
  bool is_settled(Seconds timeout);
  [[nodiscard]] const Watched& watched() const { return watched_; }
  /// For how long no process has been seen in compiled code.
  [[nodiscard]] Seconds quiet_time() const { return Clock::now() - last_busy_; }
  /// Lets the processes that wait at a fault go on unwatched, and waits until they have all ended.
  void release(Clock::time_point deadline) const;

 private:
  void take(const nlohmann::json& event);
  void read_statuses();

  fs::path folder_;
  Descriptor lifeline_;
  size_t bytes_read_ = 0;
  std::map<int, Compared> processes_;
  std::optional<int> faulty_process_;
  std::optional<Clock::time_point> halted_at_;  ///< When that process was done.
  std::set<int> other_ranks_;                   ///< That are still capturing the same call.
  Clock::time_point last_busy_ = Clock::now();
  Watched watched_;
};

/// What makes each interpreter of a command obey the request in that folder.
Environment watch_environment(const fs::path& folder, const Installation& installation);

/// For a command that has the user's real files: it may have a large checkpoint to save.
constexpr Seconds kTimeToUnwind{60};

struct Limits {
  Seconds call;  ///< For one call of compiled code, or one backward pass.
  Seconds run = Seconds::max();
};

/// Gets what is known so far, many times a second.
using OnLook = std::function<void(const Watched&)>;

/// Runs the command to its end, or until there is no need to go on. Unless it is isolated, it then
/// unwinds as on Ctrl-C. Throws Stopped.
Watched watch_command(Command command, WatchRequest request, const Isolation& isolation,
                      const fs::path& folder, const Workspace& workspace, Limits limits,
                      const std::stop_token& stop, const OnLook& on_look = {});

bool ends_well(const Watched& run);
std::string how_it_ends(const Watched& run, Seconds timeout);

TORCH_REDUCE_HAS_FIELDS(Conditions)
TORCH_REDUCE_HAS_FIELDS(WatchRequest)
TORCH_REDUCE_HAS_FIELDS(Place)
TORCH_REDUCE_HAS_FIELDS(Compared)

/// From an event that lists captures.
std::vector<CapturedCall> captures_in(const nlohmann::json& event);
/// From a fault as the watch tells it.
Symptom symptom_in(const nlohmann::json& fault);
/// From an event with a fault and its place.
CallFault call_fault(const nlohmann::json& event);

/// "the backward of call 3 of Net (train.py:20, rank 1)".
std::string in_words(const Place& place);

}  // namespace torch_reduce
