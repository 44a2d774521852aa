#include "oracles/source_oracle.h"

#include <algorithm>
#include <csignal>

#include "oracles/serialise.h"
#include "oracles/signature.h"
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

Outcome outcome_of_death(const Json& death) {
  const Exit exit{death.at("status"), death.at("signal")};
  Symptom symptom{Kind::crash, exit.name(), "it ends with " + exit.name()};
  if (death.at("timed_out") == true) {
    symptom = {Kind::hang, "", "it gives no result in time"};
  } else if (exit.signal == SIGKILL) {
    return {.verdict = Verdict::inconclusive,
            .message = "a run was killed, perhaps for its memory"};
  }
  return {.verdict = Verdict::mismatch, .symptoms = {symptom}};
}

Outcome outcome_of_run(const Reply& reply) {
  if (reply.end != Reply::End::answered) {
    return {.verdict = Verdict::tool_failure, .message = reply.problem};
  }
  const Json& answer = reply.message;
  if (answer.contains("death")) return outcome_of_death(answer["death"]);
  auto outcome = answer.get<Outcome>();
  outcome.message += advice_on(answer.value("refusals", std::vector<std::string>{}));
  if (answer.contains("fault")) {
    Symptom& symptom = outcome.symptoms.emplace_back(symptom_in(answer["fault"]));
    if (symptom.kind == Kind::exception) symptom.signature += " " + scrub(symptom.message, {});
  }
  return outcome;
}

}  // namespace

Environment argument_variables(const std::vector<std::string>& command) {
  Environment variables;
  for (size_t i = 0; i < command.size(); ++i) {
    const std::string& word = command[i];
    const size_t equals = word.starts_with('-') ? word.find('=') : std::string::npos;
    variables[kArgumentVariable + std::to_string(i)] =
        equals == std::string::npos ? word : word.substr(equals + 1);
  }
  return variables;
}

bool ends_program(Kind kind) {
  return kind == Kind::exception || kind == Kind::crash || kind == Kind::hang;
}

bool same_type(const Symptom& first, const Symptom& second) {
  return split(first.message, ':').at(0) == split(second.message, ':').at(0);
}

SourceOracle::SourceOracle(const Site& site, ForkServer& server, SourceSetting setting)
    : server_(server),
      cache_(server.greeting({}).environment.at("TMPDIR")),
      shared_(site.scratch()),
      setting_(std::move(setting)),
      plain_seconds_(setting_.seconds),
      pool_([this] { return start_worker(); }) {}

std::unique_ptr<Worker> SourceOracle::start_worker() {
  // The worker itself imports the program's libraries, which may be the user's own.
  return server_.start_worker(setting_.setup, setting_.isolation, ForkServer::Use::forks);
}

Json SourceOracle::request(const std::string& question, const Json& arguments) const {
  const std::scoped_lock lock(mutex_);
  return {{"task", "source"},
          {"question", question},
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
            {"memory", setting_.memory}}}};
}

Reply SourceOracle::run(const std::string& question, const Source& source, const Json& arguments,
                        const std::stop_token& stop) {
  // Importing a library can change PyTorch, so a program without it runs where it never was.
  const std::string libraries = join(source.libraries, " ");
  auto worker = pool_.take([&](const Worker& idle) {
    if (idle.holds == libraries) return 1;
    return idle.holds.empty() ? 0 : -1;
  });
  worker->holds = libraries;
  const Json message = request(question, arguments);
  const Seconds limit = (2 * Seconds(message["setting"]["seconds"].get<double>())) + kBeyondItsRuns;
  Reply reply = worker->ask(message, limit, stop);
  if (reply.is_sound) pool_.give_back(std::move(worker));
  return reply;
}

Outcome SourceOracle::check(const Source& source, const std::stop_token& stop) {
  const auto start = Clock::now();
  const Reply reply =
      run("check", source, {{"text", source.text}, {"checks_itself", source.checks_itself}}, stop);
  Outcome outcome = outcome_of_run(reply);
  outcome.seconds = Seconds(Clock::now() - start).count();
  if (const Json& answer = reply.message; answer.contains("plain_seconds")) {
    ++compiled_runs_;
    const std::scoped_lock lock(mutex_);
    traces_[digest(source.text)] = {answer.value("lines", std::vector<int>{}),
                                    answer["plain_seconds"], outcome.seconds, answer.at("memory")};
  }
  return outcome;
}

bool SourceOracle::verify(const Source& reproducer, const Symptom& symptom, bool has_users_files,
                          const std::stop_token& stop) {
  ++compiled_runs_;
  const Reply reply = run("verify", reproducer,
                          {{"text", reproducer.text}, {"has_users_files", has_users_files}}, stop);
  const Outcome outcome = outcome_of_run(reply);
  if (outcome.symptoms.empty()) return false;
  if (reproducer.checks_itself) return reply.message.at("is_check");
  const Symptom& found = outcome.symptoms.front();
  if (symptom.kind == Kind::exception) return same_type(found, symptom);
  // The reproducer of a hang ends itself.
  return found.kind == symptom.kind || found.kind == Kind::crash;
}

std::pair<Outcome, bool> SourceOracle::run_as(const std::string& question, const Source& source,
                                              const Json& arguments, const std::stop_token& stop) {
  const Reply reply = run(question, source, arguments, stop);
  return {outcome_of_run(reply),
          reply.message.is_object() && reply.message.value("is_check", false)};
}

Json SourceOracle::ask(const std::string& question, const Json& arguments,
                       const std::stop_token& stop) {
  auto worker = reader_ ? std::move(reader_) : start_worker();
  Reply reply = worker->ask(request(question, arguments),
                            (2 * Seconds(setting_.seconds)) + kBeyondItsRuns, stop);
  if (reply.is_sound) reader_ = std::move(worker);
  return std::move(reply).required();
}

Exposure SourceOracle::exposure_of(const Source& reproducer, const Symptom& symptom,
                                   const std::stop_token& stop) {
  return ask(
      "exposure",
      {{"text", reproducer.text}, {"kind", to_string(symptom.kind)}, {"message", symptom.message}},
      stop);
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

bool SourceOracle::was_compiled(const std::string& text) const {
  const std::scoped_lock lock(mutex_);
  return traces_.contains(digest(text));
}

}  // namespace torch_reduce
