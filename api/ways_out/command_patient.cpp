#include <fmt/format.h>

#include "api/options.h"
#include "api/sources/program_verdict.h"
#include "api/ways_out/patient.h"
#include "graph/python/literal.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

// The first run ended at the fault. A cured one would go on, perhaps for days.
constexpr int64_t kLeastCallsOfProof = 200;
constexpr int64_t kCallsPerCallToFault = 3;

/// The lines that the ops of a reduced graph came from.
Json suspects_in(const Findings& findings) {
  Json suspects = Json::array();
  for (const Call& call :
       findings.failing ? findings.failing->program.calls : std::vector<Call>{}) {
    if (call.origin.file.empty()) continue;
    suspects.push_back({call.op->base_name(), call.origin.file, call.origin.line});
  }
  return suspects;
}

class CommandPatient : public Patient {
 public:
  CommandPatient(UsersCommand command, const std::optional<SourceOrigin>& origin,
                 const SourceContext& context, Workshop& workshop)
      : command_(std::move(command)),
        context_(context),
        workshop_(workshop),
        isolation_(Isolation::for_command(context.machine.site(), context.options.unconfined)) {
    if (!fs::is_directory(command_.command.folder)) throw Error("its folder is gone");
    const auto [fault, events, calls] = run_as_it_is(origin);
    fault_ = fault;
    faulty_ = workshop.measures(events);
    command_.max_calls = calls_of_proof(calls);
    workshop.ask(
        "adopt_command",
        {{"events", events}, {"place", fault.place}, {"suspects", suspects_in(context.findings)}});
  }

  std::optional<Attempt> attempt(const Idea& idea, size_t number, int variant) override {
    const fs::path folder = workshop_.new_folder();
    const Json change = workshop_.ask("change", {{"idea", number},
                                                 {"variant", variant},
                                                 {"reason", reason_for_change(context_.findings)},
                                                 {"folder", command_.command.folder},
                                                 {"into", folder}});
    if (change.empty()) return std::nullopt;
    context_.monitor.announce("proving a way out");
    Attempt attempt{way_of(idea, change, WayOut::Proof::command)};
    WatchRequest request = first_request();
    request.timed = fault_.place;
    change.at("served").get_to(request.served);
    if (request.served.empty()) request.setup = setup_with(attempt.way.lines, folder);

    Watched run = watch(request);
    require_no_refusal(run);
    const Measures measures = workshop_.measures(run.events);
    attempt.flaw = flaw_of(run, request, measures);
    attempt.fault_stays = run.fault && run.fault->symptom.kind == fault_.symptom.kind;
    attempt.way.seconds = measures.compiled;
    attempt.way.calls = run.compared.calls;
    attempt.way.ran_to_end = !run.reached_max_calls;
    attempt.eager_seconds = measures.eager;
    if (attempt.flaw.empty() && !request.served.empty()) {
      patches_[attempt.way.change] = {folder / "patch", change.at("root")};
    }
    return attempt;
  }

  [[nodiscard]] Speeds speeds() const override {
    const Place& place = fault_.place;
    return {faulty_.compiled, faulty_.eager,
            fmt::format("call {} of {}{}", place.call, place.function,
                        place.in_backward ? ", with its backward" : "")};
  }

  [[nodiscard]] std::optional<Patch> patch_of(const WayOut& way) const override {
    const auto patch = patches_.find(way.change);
    return patch == patches_.end() ? std::nullopt : std::optional(patch->second);
  }

 private:
  struct FirstRun {
    CallFault fault;
    fs::path events;
    int64_t calls = 0;
  };

  [[nodiscard]] WatchRequest first_request() const {
    const Options& options = context_.options;
    return {.backend = command_.backend,
            .setup = options.setup,
            .store = context_.machine.site().store().folder(),
            .max_calls = command_.max_calls,
            .rtol = options.rtol,
            .atol = options.atol,
            .profiles = true,
            .times = isolation_.is_on()};
  }

  [[nodiscard]] int64_t calls_of_proof(int64_t calls_to_fault) const {
    if (command_.max_calls > 0) return command_.max_calls;
    return std::max(kLeastCallsOfProof, kCallsPerCallToFault * calls_to_fault);
  }

  [[nodiscard]] Seconds timeout() const {
    return Seconds(context_.options.timeout.value_or(kDefaultTimeout));
  }

  Watched watch(const WatchRequest& request) {
    const auto start = Clock::now();
    Watched run =
        watch_command(command_.command, request, isolation_, workshop_.new_folder(),
                      context_.machine.site().installation(), {timeout()}, context_.monitor.stop());
    seconds_ = Clock::now() - start;
    return run;
  }

  /// Such a run says nothing of a workaround, and neither would the next.
  void require_no_refusal(const Watched& run) const {
    if (run.fault || ends_well(run) || run.refusals.empty()) return;
    throw Error(first_line(how_it_ends(run, timeout())) + advice_on(run.refusals),
                Cause::cannot_isolate);
  }

  /// For its profile. The user's files may have changed since a run that is being resumed.
  FirstRun run_as_it_is(const std::optional<SourceOrigin>& origin) {
    context_.monitor.announce("running the program");
    WatchRequest request = first_request();
    const auto& location = context_.findings.location;
    request.timed = origin ? origin->fault.place : location;
    if (origin) {
      // It goes on past the fault, to see the other places that a workaround must cover.
      request.checks_graphs = false;
      request.max_calls = calls_of_proof(origin->calls);
    }
    Watched run = watch(request);
    if (origin) return {origin->fault, run.events, origin->calls};
    require_no_refusal(run);
    if (!run.fault && ends_well(run) && !run.dynamo_calls.empty()) {
      run.fault = reruns_of(request).compare(run).fault;
    }
    if (run.fault) return {*run.fault, run.events, run.compared.calls};
    if (ends_well(run) || !location || run.python.empty()) {
      throw Error("it no longer shows the fault");
    }
    return {{*location, fault_of(context_.findings)}, run.events, run.compared.calls};
  }

  Reruns reruns_of(const WatchRequest& request) {
    return {{command_.command, request, context_.options.setup, isolation_,
             limits_of_reruns(context_.options, seconds_)},
            context_.machine.site(),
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
    const auto ending = [](const Watched& each) {
      return each.exit.value_or(Exit{}).name() +
             (each.uncaught ? each.uncaught->symptom.message : "");
    };
    return ending(reruns.run({.compiles = false})) == ending(run);
  }

  /// Empty only for a complete all-clear. `run` gets what the program check finds.
  std::string flaw_of(Watched& run, const WatchRequest& request, const Measures& measures) {
    if (!run.failure.empty()) return "the command cannot be checked: " + first_line(run.failure);
    Reruns reruns = reruns_of(request);
    if (!run.fault && !ends_well(run) && !ends_as_without_compiler(run, reruns)) {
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
  SourceContext context_;
  Workshop& workshop_;
  Isolation isolation_;
  CallFault fault_;
  Measures faulty_;
  Seconds seconds_{0};                    // Of the latest run.
  std::map<std::string, Patch> patches_;  // By the change.
};

}  // namespace

std::unique_ptr<Patient> command_patient(const UsersCommand& command,
                                         const std::optional<SourceOrigin>& origin,
                                         const SourceContext& context, Workshop& workshop) {
  return std::make_unique<CommandPatient>(command, origin, context, workshop);
}

}  // namespace torch_reduce
