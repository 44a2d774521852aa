#include "oracles/compiler_oracle.h"

#include <fmt/format.h>

#include <csignal>

#include "oracles/script.h"
#include "oracles/serialise.h"
#include "oracles/signature.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

using End = Worker::Reply::End;

/// On a GPU, compiling kernels side by side takes a pool of processes, which must import PyTorch.
constexpr int64_t kOpsWorthAPool = 100;

/// Adds one to a count for as long as it lives.
class Counted {
 public:
  explicit Counted(std::atomic<int>& count) : count_(count) { ++count_; }
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  ~Counted() { --count_; }

 private:
  std::atomic<int>& count_;
};

Json python_request(const Program& program, const Target& target, const Site& site) {
  const Script script(program, target, site);
  const auto backend = Backend::parse(target.backend, site.installation());
  Json saved = Json::array();
  for (const auto& base : script.text.saved) {
    saved.push_back({{"file", site.store().path(base.fill.file)},
                     {"dtype", base.dtype},
                     {"sizes", base.sizes}});
  }
  // All that a compiler sees. Two programs that differ in values alone share it.
  std::string seen = script.statements + script.text.function + script.compiled;
  for (const ValueId input : program.inputs()) {
    const TensorType& type = program.type(input);
    seen += to_text({type.dtype, type.device, type.sizes, type.strides, type.offset, type.storage,
                     type.requires_grad});
  }
  for (const auto& setting : program.settings) seen += setting.python;
  seen += to_text({target.gradients, target.details, Json(target).at("bisection")});
  return {
      {"task", "check"},
      {"key", digest(seen)},
      {"statements", script.statements},
      {"definitions", script.imports + script.statements + script.helper + script.text.function},
      {"make_inputs", script.make_inputs},
      {"compiled", script.compiled},
      {"here", backend.companion().parent_path()},
      {"uses_dynamo", backend.route == Backend::Route::torch_compile},
      {"saved", saved},
      {"seed", program.seed},
      {"device", device_of(program)},
      {"target", target}};
}

Outcome failure(Kind kind, std::string signature, std::string message, int run) {
  return {.verdict = Verdict::mismatch,
          .symptoms = {{kind, std::move(signature), std::move(message), run + 1}}};
}

bool is_exhaustion(const std::string& text) {
  return contains(text, "out of memory") || contains(text, "can't allocate memory") ||
         contains(text, "MemoryError") || contains(text, "bad_alloc") ||
         contains(text, "ALLOC_FAILED") || contains(text, "Killed signal");
}

Outcome raised(const Json& exception, const Program& program, int run) {
  const auto message = fmt::format("{}: {}", exception.at("type").get<std::string>(),
                                   exception.at("message").get<std::string>());
  if (contains(message, "No space left")) throw Error("the disk is full: " + message);
  if (is_exhaustion(message)) return {.verdict = Verdict::inconclusive, .message = message};
  const auto signature = join({exception.at("stage"), exception.at("type"), exception.at("place"),
                               scrub(exception.at("message").get<std::string>(), program)},
                              " ");
  return failure(Kind::exception, signature, message, run);
}

Outcome ended(const Worker::Reply& reply, const Worker& worker, Seconds timeout) {
  const bool in_subject = reply.stage == "subject";
  if (reply.end == End::timed_out) {
    const auto message = fmt::format("no result after {:g} s", timeout.count());
    if (in_subject) return failure(Kind::hang, "", message, reply.run);
    return {.verdict = Verdict::inconclusive, .message = "the reference gave " + message};
  }
  const int signal = reply.exit.signal;
  const auto cause =
      signal != 0 ? signal_name(signal) : fmt::format("exit status {}", reply.exit.status);
  const auto words = worker.last_words();
  const auto message = fmt::format("the process ends with {}{}", cause,
                                   words.empty() ? "" : ": " + last_lines(words, 1));
  // These come from outside: a person, or the kernel when memory runs out.
  if (signal == SIGKILL || signal == SIGTERM || signal == SIGINT || is_exhaustion(words)) {
    return {.verdict = Verdict::inconclusive, .message = message};
  }
  // Damage to the heap can show as late as when the results are written.
  if (in_subject || reply.stage == "report") return failure(Kind::crash, cause, message, reply.run);
  return {.verdict = Verdict::invalid, .message = "before any compiler runs, " + message};
}

}  // namespace

CompilerOracle::CompilerOracle(const Site& site, NativeClient& native, ForkServer* server,
                               const fs::path& setup)
    : site_(site), native_(native), in_python_(server != nullptr), pool_([&native, server, setup] {
        return server != nullptr ? server->start_worker(setup) : native.start_worker();
      }) {}

Outcome CompilerOracle::interpret(Worker::Reply& reply, const Worker& worker,
                                  const Program& program, const Target& target,
                                  const std::stop_token& stop) {
  if (reply.end != End::answered) return ended(reply, worker, timeout_);
  Json& message = reply.message;
  if (message.contains("error")) {
    const std::string text = message["error"];
    if (contains(text, "No space left")) throw Error("the disk is full: " + text);
    return {.verdict = is_exhaustion(text) ? Verdict::inconclusive : Verdict::invalid,
            .message = text};
  }
  Outcome outcome;
  if (message.contains("exception")) {
    outcome = raised(message["exception"], program, reply.run);
  } else if (message.contains("outcome")) {
    outcome = message["outcome"];
  } else {
    outcome = native_.judge(program, target, std::move(message.at("observation")), stop);
  }
  outcome.kernel = message.value("kernel", "");
  outcome.dynamo_says_same = message.value("same", Json()).get<std::optional<bool>>();
  outcome.applications = message.value("applications", std::vector<std::string>());
  return outcome;
}

Outcome CompilerOracle::check(const Program& program, const Target& target,
                              const std::stop_token& stop) {
  Json request =
      in_python_ ? python_request(program, target, site_) : native_request("compare", program);
  request["target"] = target;
  const Counted running(running_checks_);
  request["side_by_side"] =
      running_checks_ == 1 && (device_of(program) == "cpu" || program.op_count() >= kOpsWorthAPool);
  request["wants_fp64"] = !native_.knows_ops_of(program);
  const std::string key = request.value("key", "");
  const std::string state = request.value("statements", "");
  // A fork costs nothing on the CPU, so there each compile starts from the same state. On a GPU
  // it costs a new context, so a worker resets the compiler and goes on.
  const bool recompiles = !in_python_ || device_of(program) != "cpu";
  for (bool fresh = target.fresh_worker;; fresh = true) {
    auto worker = pool_.take([&](const Worker& idle) {
      if (idle.is_fresh()) return 0;
      if (fresh || idle.state != state) return -1;
      if (idle.holds == key) return 2;
      return recompiles ? 1 : -1;
    });
    const bool was_fresh = worker->is_fresh();
    const auto start = Clock::now();
    auto reply = worker->ask(request, timeout_, stop);
    // A pool wraps what a kernel's compiler raises, so it would not look like the same fault later.
    if (reply.message.contains("pool_failed")) {
      request["side_by_side"] = false;
      continue;
    }
    Outcome outcome = interpret(reply, *worker, program, target, stop);
    outcome.seconds = Seconds(Clock::now() - start).count();
    const bool is_sound = reply.end == End::answered && !contains(outcome.message, "CUDA error") &&
                          outcome.verdict != Verdict::inconclusive &&
                          !reply.message.value("spoiled", false);
    // What an earlier candidate did to the process must not count against this one.
    if (!is_sound && !was_fresh && reply.end != End::timed_out) continue;
    if (is_sound) {
      worker->holds = key;
      worker->state = state;
      pool_.give_back(std::move(worker));
    }
    return outcome;
  }
}

}  // namespace torch_reduce
