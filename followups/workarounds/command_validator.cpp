#include <fmt/format.h>

#include "followups/workarounds/validator.h"
#include "graph/python/literal.h"
#include "oracles/reruns.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

// The first run ended at the fault. A patched one would go on, perhaps for days.
constexpr int64_t kLeastCallsOfProof = 200;
constexpr int64_t kLeastOpCallsOfProof = 5000;
constexpr int64_t kCallsPerCallToFault = 3;

/// The comment that stands beside a change.
std::string reason_for_change(const Findings& findings, bool is_eager) {
  const auto& reproducer = findings.reduction.reproducer;
  const std::string& pytorch = reproducer ? findings.reduction.pytorch : findings.check.pytorch;
  const Symptom& symptom =
      reproducer ? reproducer->symptom : findings.check.outcome.value().symptoms.front();
  static const std::map<Kind, std::string> effects = {
      {Kind::crash, "crashes"},
      {Kind::hang, "hangs"},
      {Kind::exception, "raises"},
      {Kind::nondeterministic, "differs from run to run"},
      {Kind::mutation, "leaves a wrong value in a tensor"},
      {Kind::gradient, "gives a wrong gradient"},
      {Kind::state, "leaves a Python object wrong"}};
  const auto effect = effects.find(symptom.kind);
  const std::string wrong =
      symptom.is_rounding ? "rounds beyond the tolerance" : "gives a wrong result";
  return fmt::format(
      "Workaround: without this, {} PyTorch {} {}.\nIt can go once {}.",
      is_eager ? findings.check.location.value().function + " of" : "code compiled by",
      pytorch.substr(0, pytorch.find('+')), effect == effects.end() ? wrong : effect->second,
      reproducer ? "the repro.py that torch-reduce wrote for it exits with 0"
                 : "torch-reduce check finds no fault without it");
}

class CommandValidator : public Validator {
 public:
  CommandValidator(const RunContext& context, const InitialCheck& check, const Original& original)
      : command_(original.command.value()),
        origin_(original.first_run),
        context_(context),
        target_(check.target),
        is_eager_(!Backend::named(target_.backend).compiles),
        isolation_(Isolation::for_command(context.workspace(), context.options.unconfined)),
        folder_(context.workspace().scratch()) {
    if (!fs::is_directory(command_.command.folder)) throw Error("its folder is gone");
  }

  void start_ahead() override {
    ahead_.emplace(context_.monitor.stop(), [this](const std::stop_token& stop) {
      return watch(request_for_profile({}), folder_.path(), stop);
    });
  }

  void adopt(const Findings& findings, ScriptRunner& runner) override {
    runner_ = &runner;
    reason_ = reason_for_change(findings, is_eager_);
    const Reproducer reproducer = findings.reduction.reproducer.value_or(Reproducer{});
    const auto [fault, events, calls] =
        is_eager_ ? eager_run(findings.check)
                  : run_as_it_is(findings.check.location, reproducer.symptom);
    fault_ = fault;
    faulty_ = runner.ask(question::Measure{events});
    most_calls_ = calls_of_proof(calls);
    question::AdoptCommand adopt{events, fault.place, {command_.command.folder}};
    for (const auto& word : command_.command.arguments) {
      if (word.ends_with(".py")) adopt.homes.push_back(command_.command.folder / word);
    }
    for (const Call& call : reproducer.graph.value_or(Graph{}).calls) {
      if (call.origin.file.empty()) continue;
      adopt.suspects.emplace_back(call.op->base_name(), call.origin.file, call.origin.line);
    }
    runner.ask(adopt);
  }

  std::optional<Attempt> attempt(const Candidate& candidate, size_t number, int variant) override {
    const fs::path folder = runner_->new_folder();
    const auto change =
        runner_->ask(question::Change{number, variant, reason_, command_.command.folder, folder});
    if (!change) return std::nullopt;
    context_.monitor.announce("testing a workaround");
    Attempt attempt{{.change = change->change,
                     .kind = candidate.workaround.kind,
                     .lines = change->lines,
                     .file = change->file,
                     .line = change->line,
                     .proven_on = Workaround::Proof::command,
                     .patch_file = change->served.empty() ? "" : folder / "patch",
                     .patch_root = change->root}};
    WatchRequest request = first_request();
    request.timed = fault_.place;
    request.served = change->served;
    if (request.served.empty()) request.setup = setup_with(attempt.workaround.lines, folder);

    request.max_calls = most_calls_;
    // The program check of a run that passes begins with these two.
    Reruns reruns = reruns_of(request);
    reruns.start_ahead({.compiles = false, .says_compiling = true});
    reruns.start_ahead({.backend = "exact"});
    Watched run = watch(request);
    reruns.set_limits(limits_of_reruns(context_.options, run.length));
    require_no_refusal(run);
    const Measures measures = runner_->ask(question::Measure{run.events});
    attempt.flaw = flaw_of(run, reruns, measures);
    attempt.fault_stays =
        run.fault && same_fault(fault_.symptom, run.fault->symptom, Precision::coarse);
    attempt.workaround.seconds = measures.compiled;
    attempt.workaround.calls = is_eager_ ? run.compared.op_calls : run.compared.calls;
    attempt.workaround.ran_to_end = !run.reached_max_calls;
    attempt.eager_seconds = measures.eager;
    return attempt;
  }

  [[nodiscard]] Speeds speeds() const override {
    const Place& place = fault_.place;
    return {faulty_.compiled, faulty_.eager,
            fmt::format("call {} of {}{}", place.call, place.function,
                        place.in_backward ? ", with its backward" : "")};
  }

 private:
  struct FirstRun {
    CallFault fault;
    fs::path events;
    int64_t calls = 0;
  };

  [[nodiscard]] WatchRequest first_request() const {
    const Options& options = context_.options;
    return {.op_reference = is_eager_ ? std::optional(OpReference{target_.reference_device,
                                                                  target_.reference_python})
                                      : std::nullopt,
            .backend = command_.backend,
            .setup = options.setup,
            .store = context_.workspace().store().folder(),
            .max_calls = command_.max_calls,
            .rtol = options.rtol,
            .atol = options.atol,
            .profiles = true,
            .times = isolation_.is_on()};
  }

  [[nodiscard]] int64_t calls_of_proof(int64_t calls_to_fault) const {
    if (command_.max_calls > 0) return command_.max_calls;
    return std::max(is_eager_ ? kLeastOpCallsOfProof : kLeastCallsOfProof,
                    kCallsPerCallToFault * calls_to_fault);
  }

  [[nodiscard]] Seconds timeout() const { return timeout_of(context_.options); }

  [[nodiscard]] Watched watch(const WatchRequest& request, const fs::path& folder,
                              const std::stop_token& stop) const {
    return watch_command(command_.command, request, isolation_, folder, context_.workspace(),
                         {timeout()}, stop);
  }

  Watched watch(const WatchRequest& request) {
    return watch(request, runner_->new_folder(), context_.monitor.stop());
  }

  /// Such a run says nothing of a workaround, and neither would the next.
  void require_no_refusal(const Watched& run) const {
    if (run.fault || ends_well(run) || run.refusals.empty()) return;
    throw Error(first_line(how_it_ends(run, timeout())) + advice_on(run.refusals),
                Cause::cannot_isolate);
  }

  /// Nothing is compiled, so there is no profile to take.
  FirstRun eager_run(const InitialCheck& check) {
    const fs::path events = runner_->new_folder() / "events";
    write_file(events, "");
    return {{check.location.value()}, events, check.compared.op_calls};
  }

  [[nodiscard]] WatchRequest request_for_profile(const std::optional<Place>& location) const {
    WatchRequest request = first_request();
    request.timed = origin_ ? origin_->fault.place : location;
    if (origin_) {
      // It goes on past the fault, to see the other places that a workaround must cover.
      request.checks_graphs = false;
      request.max_calls = calls_of_proof(origin_->calls);
    }
    return request;
  }

  /// For its profile. The user's files may have changed since a run that is being resumed.
  FirstRun run_as_it_is(const std::optional<Place>& location, const Symptom& of_reproducer) {
    context_.monitor.announce("running the program");
    const WatchRequest request = request_for_profile(location);
    // Beside the search, it may have run out of memory.
    const bool is_made = ahead_ && ahead_->get().compared.calls >= origin_.value().calls;
    Watched run = is_made ? ahead_->get() : watch(request);
    length_ = run.length;
    if (origin_) return {origin_->fault, run.events, origin_->calls};
    require_no_refusal(run);
    if (!run.fault && ends_well(run) && !run.dynamo_calls.empty()) {
      run.fault = reruns_of(request).compare(run).fault;
    }
    if (run.fault) return {*run.fault, run.events, run.compared.calls};
    if (ends_well(run) || !location || run.python.empty()) {
      throw Error("it no longer shows the fault");
    }
    return {{*location, of_reproducer}, run.events, run.compared.calls};
  }

  Reruns reruns_of(WatchRequest request) {
    // More precise code is no nearer to the unpatched program than that is to the truth.
    if (fault_.symptom.is_rounding) request.rtol = request.atol = std::nullopt;
    return {{command_.command, request, context_.options.setup, isolation_,
             limits_of_reruns(context_.options, length_), origin_ ? origin_->runs_at_once : 1},
            context_.workspace(),
            context_.monitor.stop()};
  }

  /// For a command that has no file of the user's to put the lines in.
  [[nodiscard]] fs::path setup_with(const std::string& lines, const fs::path& folder) const {
    const fs::path& own = context_.options.setup;
    const auto first =
        fmt::format("import runpy\nrunpy.run_path({})\n", python_string(own.string()));
    write_file(folder / "setup.py", (own.empty() ? "" : first) + lines + "\n");
    return folder / "setup.py";
  }

  /// A test suite, say, may have other failures that no compiler is to blame for.
  static bool ends_as_without_compiler(const Watched& run, Reruns& reruns) {
    if (run.timed_out || run.unfinished) return false;
    const Watched& eager = reruns.run({.compiles = false});
    if (eager.exit.value_or(Exit{}).name() != run.exit.value_or(Exit{}).name()) return false;
    if (!eager.uncaught || !run.uncaught) return !eager.uncaught && !run.uncaught;
    return same_fault(eager.uncaught->symptom, run.uncaught->symptom);
  }

  /// Empty only for a complete all-clear. `run` gets what the program check finds.
  std::string flaw_of(Watched& run, Reruns& reruns, const Measures& measures) {
    if (!run.failure.empty()) return "the command cannot be checked: " + first_line(run.failure);
    if (!run.fault && !ends_well(run) && (is_eager_ || !ends_as_without_compiler(run, reruns))) {
      return "the command fails: " + first_line(how_it_ends(run, timeout()));
    }
    if (!run.fault && run.unfinished) {
      return "a process of the command ends in " + in_words(run.unfinished->place);
    }
    // The making of an AOTInductor package is no call, so its own calls stand for it.
    const bool has_graphs = faulty_.ops || faulty_.ops_of_last_graph > 0 || measures.ops;
    const bool is_compared = measures.place || (!has_graphs && run.compared.calls > 0);
    if (!run.fault && (!is_compared || run.compared.graphs == 0)) {
      return "the call that failed is then not compiled and compared";
    }
    if (auto flaw = flaw_in_compiling(measures, faulty_); !run.fault && !flaw.empty()) return flaw;
    if (!run.fault && run.skipped.empty() && !run.dynamo_calls.empty()) {
      const ProgramFinding finding = reruns.compare(run);
      run.fault = finding.fault;
      if (!run.fault) run.skipped = left_out_of(finding, run, reruns);
    }
    if (run.fault) return "the command still fails: " + first_line(run.fault->symptom.message);
    if (run.has_unwatched_process) return "a process of the command is not watched";
    if (run.skipped.empty()) return run.compared.skipped > 0 ? "a graph is not compared" : "";
    return fmt::format("{} is not compared, since {}", in_words(run.skipped[0].place),
                       first_line(run.skipped[0].reason));
  }

  UsersCommand command_;
  std::optional<FaultyCommand> origin_;
  RunContext context_;
  ScriptRunner* runner_ = nullptr;
  Target target_;
  bool is_eager_;
  std::string reason_;
  Isolation isolation_;
  CallFault fault_;
  Measures faulty_;
  int64_t most_calls_ = 0;
  Seconds length_{0};  // Of the run as it is.
  TemporaryFolder folder_;
  std::optional<Background<Watched>> ahead_;
};

}  // namespace

std::unique_ptr<Validator> command_validator(const RunContext& context, const InitialCheck& check,
                                             const Original& original) {
  return std::make_unique<CommandValidator>(context, check, original);
}

}  // namespace torch_reduce
