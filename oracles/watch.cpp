#include "oracles/watch.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <ranges>
#include <thread>

#include "graph/serialise.h"
#include "oracles/scrub.h"
#include "oracles/serialise.h"
#include "support/error.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {

TORCH_REDUCE_FIELDS(Place, file, line, module, function, call, process, in_backward, test, rank,
                    ranks)
TORCH_REDUCE_FIELDS(LoadedPackage, file, reference, function)
TORCH_REDUCE_FIELDS(Compared, processes, graphs, calls, backward_passes, skipped, op_calls)
TORCH_REDUCE_FIELDS(Conditions, compiles, backend, aligns_random, reseeds, says_compiling,
                    is_disturbed, jitter, retraces, refused)
TORCH_REDUCE_FIELDS(OpReference, device, python)
TORCH_REDUCE_FIELDS(WatchRequest, checks_graphs, rerun, op_reference, backend, setup, store,
                    bytecode, reference, captures, surveys, capture_at, max_calls, rtol, atol,
                    profiles, times, timed, tells_passes, served)

namespace {

constexpr Seconds kBetweenLooks{0.1};
// Other ranks may be between the forward and the backward of their last call.
constexpr Seconds kWaitForOtherRanks(30);
constexpr Seconds kQuietBeforeStopping{1};
// Judging a call runs it a few dozen times more.
constexpr int kTimeoutsForJudging = 20;

/// A process that nobody has reaped, as in a container without an init, has ended too.
bool is_running(int process) {
  std::string status;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", process)), status);
  return !status.empty() && !status.substr(status.rfind(')')).starts_with(") Z");
}

}  // namespace

std::vector<CapturedCall> captures_in(const Json& event) {
  std::vector<CapturedCall> captures;
  for (const auto& capture : event.at("captures")) {
    captures.push_back({capture.at("file"), capture.at("backend"), event.value("place", Place{}),
                        event.value("is_loud", false), event.value("is_first_noise", false),
                        capture.at("is_whole_call")});
    for (const auto& steps : capture.at("steps")) {
      captures.back().steps.push_back({steps, steps.at("has_marks")});
    }
  }
  return captures;
}

Symptom symptom_in(const Json& fault) {
  Symptom symptom = fault;
  // They are those of Dynamo's graph, which no reproducer shares.
  symptom.wrong_positions.clear();
  symptom.runs = symptom.failing_runs = 1;
  if (symptom.raised) symptom.raised->words = scrub(symptom.raised->text, {});
  return symptom;
}

CallFault call_fault(const Json& event) {
  const Json& fault = event.at("fault");
  Json location = event.at("place");
  location.update(fault.at("origin"));
  return {event["place"], symptom_in(fault), fault.at("subject"), location};
}

Watch::Watch(fs::path folder, const WatchRequest& request) : folder_(std::move(folder)) {
  write_file(folder_ / "request.json", to_text(request));
  write_file(folder_ / "events.jsonl", "");
  write_file(folder_ / "watching", "");
  const auto lifeline = folder_ / "lifeline";
  mkfifo(lifeline.c_str(), 0600);
  lifeline_ = Descriptor(open(lifeline.c_str(), O_RDWR | O_CLOEXEC));
  if (lifeline_.number() < 0) throw Error("cannot create " + lifeline.string());
}

Watch::~Watch() {
  // Without it, the closing of the lifeline means that the reducer was killed.
  const std::ofstream ended(folder_ / "ended");
}

void Watch::release(Clock::time_point deadline) const {
  std::error_code ignored;
  fs::remove(folder_ / "watching", ignored);
  while (Clock::now() < deadline && std::ranges::any_of(std::views::keys(processes_), is_running)) {
    std::this_thread::sleep_for(kBetweenLooks);
  }
}

Environment watch_environment(const fs::path& folder, const Installation& installation) {
  const auto own = [](const char* name) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here changes the environment.
    const char* value = std::getenv(name);
    return std::string(value == nullptr ? "" : value);
  };
  const std::string startup = installation.package / "watch/startup";
  fs::path library = installation.package / "lib/libtorch_reduce_follow.so";
  // The loader splits its list at these, and knows no way to quote them.
  if (library.string().find_first_of(" :") != std::string::npos) {
    fs::create_symlink(library, folder / library.filename());
    library = folder / library.filename();
  }
  const std::string path = own("PYTHONPATH");
  return {{"TORCH_REDUCE_WATCH", folder},
          {"TORCH_REDUCE_STARTUP", startup},
          {"PYTHONPATH", path.empty() ? startup : startup + ":" + path},
          {"LD_PRELOAD", own("LD_PRELOAD") + ":" + library.string()}};
}

void Watch::take(const Json& event) {
  const std::string type = event.at("event");
  const int process = event.at("pid");
  const bool is_first_fault = (type == "fault" || type == "error") && !faulty_process_;
  if (is_first_fault) faulty_process_ = process;
  if (event.contains("size") && (is_first_fault || (watched_.ops == 0 && !faulty_process_))) {
    const Json& size = event["size"];
    watched_.ops = size.at("ops");
    watched_.elements = size.at("elements");
    watched_.device = size.at("device");
    watched_.backend = size.at("backend");
  }
  if (type == "started") {
    processes_.try_emplace(process);
    watched_.python = event.at("python");
    watched_.pytorch = event.at("pytorch");
  } else if (type == "fault" && is_first_fault) {
    watched_.fault = call_fault(event);
  } else if (type == "fault" && watched_.fault && watched_.fault->place.ranks > 1) {
    // A collective takes one rank's wrong result to all, and only that rank's graph keeps it.
    const Place place = event.at("place");
    const Place& first = watched_.fault->place;
    if (place.function == first.function && place.call == first.call) other_ranks_.insert(process);
  } else if (type == "error" && is_first_fault) {
    watched_.failure = event.at("message");
  } else if (type == "halted") {
    if (faulty_process_ == process) halted_at_ = Clock::now();
    other_ranks_.erase(process);
  } else if (type == "stopped") {
    watched_.reached_max_calls = true;
  } else if (type == "raised") {
    watched_.raised.push_back(call_fault(event));
  } else if (type == "uncaught" && !watched_.uncaught) {
    watched_.uncaught = call_fault(event);
  } else if (type == "skipped") {
    watched_.skipped.push_back({event.at("place"), event.at("reason"), event.at("eager_raises")});
  } else if (type == "called" && event.at("by_dynamo") == true) {
    watched_.dynamo_calls.push_back(event.at("place"));
  } else if (type == "reuses outputs") {
    watched_.reuses_outputs = true;
  } else if (type == "no reference") {
    watched_.ops_without_reference.insert(event.at("op"));
  } else if (type == "package") {
    event.at("package").get_to(watched_.package);
  } else if (type == "traced call") {
    watched_.calls_trace = true;
  } else if (type == "created") {
    watched_.created.push_back(event.at("path"));
  } else if (type == "log") {
    watched_.log.push_back(event.at("text"));
  } else if (type == "unwatched") {
    watched_.has_unwatched_process = true;
  } else if (type == "noise" && !watched_.noise) {
    watched_.noise = {.verdict = Verdict::noise,
                      .message = event.at("message"),
                      .errors = event.at("errors"),
                      .scalar_errors = event.at("scalar_errors").get<std::optional<Errors>>()};
  } else if (type == "scalar" && watched_.noise && !watched_.noise->scalar_errors) {
    watched_.noise->scalar_errors = event.at("errors").get<Errors>();
  } else if (type == "captures" && faulty_process_.value_or(process) == process) {
    // A rerun has then done its job, though other ranks may wait for this one inside a call.
    faulty_process_ = process;
    std::ranges::move(captures_in(event), std::back_inserter(watched_.captures));
    event.at("reasons").get_to(watched_.reasons);
  } else if (type == "captures" && other_ranks_.contains(process)) {
    std::ranges::move(captures_in(event), std::back_inserter(watched_.captures));
  } else if (type == "survey") {
    std::ranges::move(captures_in(event), std::back_inserter(watched_.surveys));
    if (event["captures"].empty()) event.at("reasons").get_to(watched_.reasons);
  } else if (type == "archive") {
    watched_.archives.push_back({event.at("file"), "", event.at("place")});
  }
}

void Watch::read_statuses() {
  watched_.compared = {};
  watched_.unfinished.reset();
  for (auto& [process, counts] : processes_) {
    const auto file = folder_ / fmt::format("{}.status", process);
    // It is written in place, so it may be torn for a moment.
    if (const auto status = Json::parse(read_file(file), nullptr, false); status.is_object()) {
      counts = status.at("counts");
      const double since = status.at("since");
      const bool is_busy = status.at("activity") != "idle";
      if (is_busy && (!watched_.unfinished || since < watched_.unfinished->since)) {
        watched_.unfinished = {status.at("place"), status["activity"] == "judging", since};
      }
    }
    Compared& sum = watched_.compared;
    sum.processes += counts.calls > 0 ? 1 : 0;
    sum.graphs += counts.graphs;
    sum.calls += counts.calls;
    sum.backward_passes += counts.backward_passes;
    sum.op_calls += counts.op_calls;
    sum.skipped += counts.skipped;
  }
}

bool Watch::is_settled(Seconds timeout) {
  const std::string events = read_file(folder_ / "events.jsonl");
  for (size_t end = 0; (end = events.find('\n', bytes_read_)) != std::string::npos;) {
    take(Json::parse(events.substr(bytes_read_, end - bytes_read_)));
    bytes_read_ = end + 1;
  }
  const int64_t calls_before = watched_.compared.calls;
  read_statuses();
  const auto now = Clock::now();
  if (halted_at_) {
    return std::ranges::none_of(other_ranks_, is_running) || now - *halted_at_ > kWaitForOtherRanks;
  }
  if (faulty_process_ && !is_running(*faulty_process_)) return true;
  if (watched_.compared.calls != calls_before) last_busy_ = now;
  if (const auto& call = watched_.unfinished) {
    last_busy_ = now;
    // Python's monotonic clock is this one.
    const Seconds length = now.time_since_epoch() - Seconds(call->since);
    watched_.timed_out = length > timeout * (call->is_judging ? kTimeoutsForJudging : 1);
    return watched_.timed_out;
  }
  return watched_.reached_max_calls && now - last_busy_ > kQuietBeforeStopping;
}

Watched watch_command(Command command, WatchRequest request, const Isolation& isolation,
                      const fs::path& folder, const Workspace& workspace, Limits limits,
                      const std::stop_token& stop, const OnLook& on_look) {
  const Seconds timeout = limits.call;
  const auto start = Clock::now();
  const auto deadline = after(limits.run);
  request.bytecode = workspace.bytecode();
  Watch watch(folder, request);
  command.environment.merge(watch_environment(folder, workspace.installation()));
  if (!isolation.is_on()) command.grace = kTimeToUnwind;
  Process process(isolation.sharing(folder).sharing(request.store).applied_to(command, folder),
                  folder / "log");
  std::optional<Exit> exit;
  bool waits_in_vain = false;
  try {
    for (bool is_settled = false; !exit && !is_settled && !waits_in_vain;) {
      exit = process.wait(after(kBetweenLooks), stop);
      is_settled = watch.is_settled(exit ? Seconds::max() : timeout);
      if (on_look) on_look(watch.watched());
      // A program may try its server for ever.
      const bool is_refused =
          watch.quiet_time() > timeout && !isolation.refusals_in(folder).empty();
      waits_in_vain = !exit && (is_refused || Clock::now() > deadline);
    }
  } catch (...) {
    watch.release(process.interrupt());
    throw;
  }
  Watched watched = watch.watched();
  watched.exit = exit;
  watched.length = Clock::now() - start;
  watched.timed_out = watched.timed_out || waits_in_vain;
  watched.last_words = last_lines(read_file(folder / "log"), 1);
  watched.refusals = isolation.refusals_in(folder);
  // What a program tells while it unwinds is no evidence.
  watched.events = folder / "evidence.jsonl";
  fs::copy_file(folder / "events.jsonl", watched.events);
  if (request.rerun) fs::copy_file(folder / "log", folder / "output");
  watch.release(process.interrupt());
  return watched;
}

bool ends_well(const Watched& run) {
  return !run.timed_out && (!run.exit || run.exit->succeeded());
}

std::string how_it_ends(const Watched& run, Seconds timeout) {
  if (run.timed_out) return fmt::format("no result after {:g} s", timeout.count());
  if (run.uncaught) return run.uncaught->symptom.message;
  return fmt::format("it ends with {}{}{}", run.exit.value_or(Exit{}).name(),
                     run.last_words.empty() ? "" : ": ", run.last_words);
}

std::string in_words(const Place& place) {
  return fmt::format("{}call {} of {} ({}:{}{}{})", place.in_backward ? "the backward of " : "",
                     place.call, place.function, fs::path(place.file).filename().string(),
                     place.line, place.process.empty() ? "" : ", ", place.process);
}

}  // namespace torch_reduce
