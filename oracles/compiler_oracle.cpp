#include "oracles/compiler_oracle.h"

#include <fmt/format.h>

#include "graph/footprint.h"
#include "oracles/candidate_text.h"
#include "oracles/check_request.h"
#include "oracles/scrub.h"
#include "support/counted.h"
#include "support/error.h"
#include "support/text.h"
#include "workers/statement_request.h"

namespace torch_reduce {
namespace {

using End = Reply::End;

/// On a GPU, compiling kernels side by side takes a pool of processes, which must be forked.
constexpr int64_t kOpsWorthAPool = 20;
constexpr int kMostChecksWithPools = 4;

CheckRequest python_request(const Graph& graph, const Target& target, const Workspace& workspace) {
  const CandidateText candidate(graph, target, workspace.store());
  const Backend& backend = candidate.backend;
  // All that a compiler sees. Two graphs that differ in values alone share it.
  std::string seen = candidate.statements + candidate.text.function + candidate.compiled;
  for (const ValueId input : graph.inputs()) {
    const TensorType& type = graph.type(input);
    seen += to_text({type.dtype, type.device, type.sizes, type.strides, type.offset, type.storage,
                     type.requires_grad});
  }
  if (contains(backend.call, "{weights}")) {  // Their values are compiled in.
    seen += candidate.make_inputs;
    for (const Base& base : candidate.text.saved) seen += base.fill.file;
  }
  for (const auto& setting : graph.settings) seen += setting.python;
  seen += to_text({target.backend, target.gradients, target.details, Json(target).at("bisection")});
  std::set<std::string> ops;
  std::set<std::string> dtypes;
  for (const Call& call : graph.calls) ops.insert(call.op->base_name());
  for (const auto& [value, type] : graph.types) dtypes.insert(type.dtype);
  return {.ops = ops,
          .dtypes = dtypes,
          .is_random = graph.is_random(),
          .has_kept_calls = graph.has_kept_calls(),
          .has_steps = graph.steps.exist(),
          .accumulates = graph.steps.accumulates,
          .arguments = candidate.text.arguments,
          .key = digest(seen),
          .statements = candidate.statements,
          .definitions =
              candidate.imports + candidate.statements + backend.helper + candidate.text.function,
          .make_inputs = candidate.make_inputs,
          .reference = candidate.reference,
          .compiled = candidate.compiled,
          .here = backend.companion.parent_path(),
          .imports_from = backend.beside.empty() ? "" : backend.beside.front().parent_path(),
          .uses_dynamo = backend.uses_dynamo,
          .builds_kernels = backend.builds_kernels,
          .only_values = backend.only_values,
          .has_compiled = backend.has_compiled,
          .otherwise = backend.otherwise,
          .saved = describe_files(candidate.text.saved, workspace.store()),
          .seed = graph.seed,
          .device = device_of(graph),
          .target = target};
}

Outcome failure(Symptom symptom, int run) {
  symptom.runs = run + 1;
  return {.verdict = Verdict::mismatch, .symptoms = {std::move(symptom)}};
}

Outcome outcome_in(const Json& answer, const Graph& graph, int run) {
  if (!answer.contains("raised")) return answer;
  Raised raised = answer["raised"];
  raised.words = scrub(raised.text, graph);
  Outcome outcome = failure(Symptom::of(raised), run);
  outcome.applications = answer.value("applications", outcome.applications);
  return outcome;
}

}  // namespace

Outcome outcome_without_answer(const Reply& reply) {
  using Stage = Announcement::Stage;
  const auto [stage, run] = reply.last;
  if (reply.cause == Cause::cannot_write) throw Error(reply.problem, reply.cause);
  if (reply.cause == Cause::out_of_memory) return {Verdict::inconclusive, {}, reply.problem};
  if (reply.cause == Cause::invalid_program) return {Verdict::invalid, {}, reply.problem};
  if (reply.end == End::timed_out && stage == Stage::subject) {
    return failure({.kind = Kind::hang, .message = reply.problem}, run);
  }
  if (reply.end == End::timed_out && stage == Stage::reference) {
    return {Verdict::inconclusive, {}, "the reference gave " + reply.problem};
  }
  // Damage to the heap can show as late as when the results are read.
  if (reply.end == End::died && (stage == Stage::subject || stage == Stage::report)) {
    return failure(Symptom::of_crash(reply.exit.name(), reply.problem), run);
  }
  if (reply.end == End::died && stage == Stage::reference) {
    return {Verdict::invalid, {}, "before any compiler runs, " + reply.problem};
  }
  return {Verdict::tool_failure, {}, reply.problem};
}

CompilerOracle::CompilerOracle(const Workspace& workspace, ForkServer& server,
                               const fs::path& setup, const Isolation& isolation,
                               std::vector<int> gpus)
    : workspace_(workspace),
      gpus_(std::move(gpus)),
      start_worker_([this, &server, setup, isolation] {
        return server.start_worker(setup, isolation, ForkServer::Use::compiles, gpus_.next());
      }),
      spares_(start_worker_),
      pool_([this] { return new_worker(); }) {}

void CompilerOracle::keep_spares(int count) {
  if (count > 0 && !keeps_spares_.exchange(true)) spares_.start_ahead(count);
}

void CompilerOracle::end_workers() {
  keeps_spares_ = false;
  pool_.clear();
  spares_.clear();
}

std::unique_ptr<Worker> CompilerOracle::new_worker() {
  auto worker = spares_.take();
  if (keeps_spares_) spares_.start_ahead(1);
  return worker;
}

void CompilerOracle::write_file(const Graph& graph, Target target, const std::string& function,
                                const fs::path& file, const std::stop_token& stop) {
  target.backend += "@" + function;
  CheckRequest request = python_request(graph, target, workspace_);
  request.task = "write";
  request.file = file;
  start_worker_()->ask(request, timeout_, stop).required();
}

Inspection CompilerOracle::inspect(const Graph& graph, const Target& target, const fs::path& folder,
                                   const std::string& other_code, const std::stop_token& stop) {
  CheckRequest request = python_request(graph, target, workspace_);
  request.task = "inspect";
  request.file = folder;
  request.other_code = other_code;
  const MemoryBudget::Lease lease(budget_, bytes_to_check(graph), stop);
  Reply reply = new_worker()->ask(request, timeout_, stop);
  // A launch that ends the worker has left what was known before it.
  if (!fs::exists(folder / "inspection.json")) std::move(reply).required();
  return Json::parse(read_file(folder / "inspection.json"));
}

Outcome CompilerOracle::run_script(const ScriptRequest& request, const std::stop_token& stop) {
  const Reply reply = new_worker()->ask(request, timeout_, stop);
  if (reply.end != End::answered) return outcome_without_answer(reply);
  if (const std::string said = reply.message.value("sanitizer", ""); !said.empty()) {
    return failure(Symptom::of_crash(kExitOfSanitizer, said), 0);
  }
  return outcome_in(reply.message, {}, 0);
}

std::vector<SegmentErrors> CompilerOracle::measure_rounding(const Graph& exposed,
                                                            const Target& target,
                                                            const RoundingRequest& request,
                                                            const std::stop_token& stop) {
  const Json message = {{"task", "rounding"},
                        {"check", python_request(exposed, target, workspace_)},
                        {"rounding", request}};
  return start_worker_()->ask(message, timeout_, stop).required().at("answer");
}

Json CompilerOracle::ask(const std::string& task, Json request, const std::stop_token& stop) {
  request["task"] = task;
  return pool_.ask(request, stop).required().at("answer");
}

Outcome CompilerOracle::check(const Graph& graph, const Target& target,
                              const std::stop_token& stop) {
  if (for_cpu_ != nullptr && device_of(graph) == "cpu") {
    return for_cpu_->check(graph, target, stop);
  }
  CheckRequest request = python_request(graph, target, workspace_);
  const MemoryBudget::Lease lease(budget_, bytes_to_check(graph), stop);
  const Counted running(running_checks_);
  request.side_by_side = device_of(graph) == "cpu" ? running_checks_ == 1
                                                   : running_checks_ <= kMostChecksWithPools &&
                                                         graph.op_count() >= kOpsWorthAPool;
  const std::string& key = request.key;
  const std::string& state = request.statements;
  // A fork costs nothing on the CPU, so there each compile starts from the same state. On a GPU
  // it costs a new context, so a worker resets the compiler and goes on.
  const bool recompiles = device_of(graph) != "cpu";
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
      request.side_by_side = false;
      continue;
    }
    // If the judging survives without the compiled code, that code had damaged the process.
    if (was_fresh && reply.end == End::died && reply.last.stage == Announcement::Stage::judging) {
      CheckRequest dry_run = request;
      dry_run.skips_compiler = true;
      if (start_worker_()->ask(dry_run, timeout_, stop).end == End::answered) {
        reply.last.stage = Announcement::Stage::report;
      }
    }
    Outcome outcome = reply.end == End::answered ? outcome_in(reply.message, graph, reply.last.run)
                                                 : outcome_without_answer(reply);
    outcome.seconds = Seconds(Clock::now() - start).count();
    const bool is_sound = reply.is_sound && outcome.is_decided();
    // A worker takes seconds to get ready, so one is kept in reserve from the first loss on.
    if (!is_sound && recompiles) {
      worker.reset();
      pool_.start_ahead(has_reserve_.exchange(true) ? 1 : 2);
    }
    // What an earlier candidate did to the process must not count against this one. A mere
    // exception is trusted as a wrong value is, since on a GPU each doubt costs a new context.
    const bool is_mere_exception =
        reply.end == End::answered && reply.message.value("gpu_answers", false);
    if (!is_sound && !was_fresh && reply.end != End::timed_out && !is_mere_exception) continue;
    if (is_sound) {
      // Steps begin with a compiler that has seen no call.
      worker->holds = graph.steps.exist() ? "steps" : key;
      worker->state = state;
      pool_.give_back(std::move(worker));
    }
    return outcome;
  }
}

}  // namespace torch_reduce
