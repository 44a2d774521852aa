#include "oracles/source_oracle.h"

#include <algorithm>
#include <csignal>

#include "oracles/watch.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

// A worker ends its own runs, so this only catches a worker that is stuck itself.
constexpr Seconds kBeyondItsRuns{900};
constexpr double kMostSlowdown = 10;
constexpr double kLeastPlainSeconds = 30;
constexpr double kLeastCompiledSeconds = 180;
constexpr int64_t kSpareMemory = int64_t{2} << 30;

}  // namespace

Outcome outcome_of(const question::RunResult& result) {
  Outcome outcome{.verdict = result.verdict,
                  .message = result.message + advice_on(result.refusals)};
  if (!result.fault.is_null()) outcome.symptoms = {symptom_in(result.fault)};
  if (!result.death) return outcome;
  const Exit exit{result.death->status, result.death->signal};
  outcome.symptoms = {Symptom::of_crash(exit.name(), "it ends with " + exit.name())};
  if (result.death->timed_out) {
    outcome.symptoms = {{.kind = Kind::hang, .message = "it gives no result in time"}};
  } else if (exit.signal == SIGKILL) {
    return {.verdict = Verdict::inconclusive,
            .message = "a run was killed, perhaps for its memory"};
  }
  return outcome;
}

SourceOracle::SourceOracle(const Workspace& workspace, ForkServer& server, SourceSetting setting)
    : server_(server),
      cache_(server.greeting({}).environment.at("TMPDIR")),
      shared_(workspace.scratch()),
      setting_(std::move(setting)),
      gpus_(setting_.gpus),
      plain_seconds_(setting_.seconds),
      pool_([this] { return start_worker(); }) {}

std::unique_ptr<Worker> SourceOracle::start_worker() {
  // The worker itself imports the program's libraries, which may be the user's own.
  return server_.start_worker(setting_.setup, setting_.isolation, ForkServer::Use::forks,
                              gpus_.next());
}

Json SourceOracle::request(const std::string& method, const Json& arguments) const {
  const std::scoped_lock lock(mutex_);
  return {{"task", "source"},
          {"method", method},
          {"arguments", arguments},
          {"setting",
           {{"folder", setting_.surroundings.folder},
            {"variables", setting_.surroundings.variables},
            {"isolation", setting_.isolation.policy()},
            {"cache", cache_},
            {"shared", shared_.path()},
            {"setup", setting_.setup},
            {"seed", setting_.seed},
            {"rtol", setting_.rtol},
            {"atol", setting_.atol},
            {"seconds", setting_.seconds},
            {"plain_seconds", plain_seconds_},
            {"memory", setting_.memory},
            {"keeps_spares", setting_.keeps_spares}}}};
}

question::RunResult SourceOracle::run(const std::string& method, const Json& arguments,
                                      const Source& source, const std::stop_token& stop) {
  // Importing a library can change PyTorch, so a program without it runs where it never was.
  const std::string libraries = join(source.libraries, " ");
  auto worker = pool_.take([&](const Worker& idle) {
    if (idle.holds == libraries) return 1;
    return idle.holds.empty() ? 0 : -1;
  });
  worker->holds = libraries;
  const Json message = request(method, arguments);
  const Seconds limit = (2 * Seconds(message["setting"]["seconds"].get<double>())) + kBeyondItsRuns;
  Reply reply = worker->ask(message, limit, stop);
  if (reply.is_sound) pool_.give_back(std::move(worker), /*rests=*/setting_.keeps_spares);
  if (reply.end == Reply::End::answered) return reply.message.at("answer");
  return {.verdict = Verdict::tool_failure, .message = reply.problem};
}

Outcome SourceOracle::check(const Source& source, const std::stop_token& stop,
                            const std::string& edited_from) {
  const auto start = Clock::now();
  const auto result =
      run(question::Check{source.text, source.checks_itself, edited_from}, source, stop);
  Outcome outcome = outcome_of(result);
  outcome.seconds = Seconds(Clock::now() - start).count();
  if (result.plain_seconds) {
    ++compiled_runs_;
    const std::scoped_lock lock(mutex_);
    traces_[digest(source.text)] = {result.lines, *result.plain_seconds, outcome.seconds,
                                    result.memory};
  }
  return outcome;
}

Json SourceOracle::ask(const std::string& method, const Json& arguments,
                       const std::stop_token& stop) {
  const std::scoped_lock lock(reader_mutex_);
  auto worker = reader_ ? std::move(reader_) : start_worker();
  Reply reply = worker->ask(request(method, arguments),
                            (2 * Seconds(setting_.seconds)) + kBeyondItsRuns, stop);
  if (reply.is_sound) reader_ = std::move(worker);
  return std::move(reply).required().at("answer");
}

void SourceOracle::set_limits_by(const Source& checked, bool limits_time) {
  const std::scoped_lock lock(mutex_);
  const auto trace = traces_.find(digest(checked.text));
  if (trace == traces_.end()) return;
  const auto& [lines, plain_seconds, seconds, memory] = trace->second;
  plain_seconds_ = std::max(kLeastPlainSeconds, kMostSlowdown * plain_seconds);
  setting_.memory = std::min(setting_.memory, (2 * memory) + kSpareMemory);
  if (limits_time) setting_.seconds = std::max(kLeastCompiledSeconds, kMostSlowdown * seconds);
}

std::vector<int> SourceOracle::fault_lines(const Source& source) const {
  const std::scoped_lock lock(mutex_);
  const auto trace = traces_.find(digest(source.text));
  return trace == traces_.end() ? std::vector<int>{} : trace->second.lines;
}

}  // namespace torch_reduce
