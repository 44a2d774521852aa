#include "driver/input/program_verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "oracles/backend.h"
#include "session/options.h"
#include "support/error.h"
#include "support/memory_gauge.h"
#include "support/resources.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

bool raises(const Watched& run, const Place& place, const Symptom& exception) {
  return std::ranges::any_of(run.raised, [&](const CallFault& raised) {
    return raised.place.function == place.function &&
           same_fault(exception, raised.symptom, Precision::coarse);
  });
}

/// The fault of a run that failed inside compiled code, where the plain run did not.
std::optional<CallFault> fault_in_call(const Watched& run, const Watched& plain, Seconds timeout) {
  for (auto raised = run.raised.rbegin(); !ends_well(run) && raised != run.raised.rend();
       ++raised) {
    if (!run.timed_out && !raises(plain, raised->place, raised->symptom)) return *raised;
  }
  for (const SkippedCall& call : run.skipped) {
    if (raises(plain, call.place, Symptom::of({.type = call.eager_raises}))) {
      const auto message =
          "uncompiled it raises " + call.eager_raises + ", and compiled it does not";
      return CallFault{call.place, {Kind::state, call.eager_raises, message}, "", call.place};
    }
  }
  if (!run.unfinished || run.unfinished->is_judging || (ends_well(run) && plain.unfinished)) {
    return std::nullopt;
  }
  const Place& place = run.unfinished->place;
  if (run.timed_out) {
    return CallFault{place, {Kind::hang, "", how_it_ends(run, timeout)}, "", place};
  }
  const Exit exit = run.exit.value_or(Exit{});
  const auto message = exit.succeeded() ? "its process ends there" : how_it_ends(run, timeout);
  return CallFault{place, Symptom::of_crash(exit.name(), message), "", place};
}

/// The fault of a run that failed with every call right, or while we judged one.
CallFault fault_in_ending(const Watched& run, Seconds timeout) {
  const Place last = run.dynamo_calls.empty() ? Place{} : run.dynamo_calls.back();
  Place place = run.unfinished ? run.unfinished->place : last;
  // The latest call may have spoiled what the program read after it.
  if (run.uncaught) place = run.uncaught->place;
  const auto message = "with compilation off it succeeds; as it is, " + how_it_ends(run, timeout);
  if (run.uncaught) {
    Symptom symptom = run.uncaught->symptom;
    symptom.raised.value().stage = Raised::Stage::unknown;
    return {place, symptom, "", run.uncaught->location};
  }
  return {place, Symptom::of_crash(run.exit.value_or(Exit{}).name(), message), "", place};
}

/// The graph check's run, which is the only one that is not isolated.
Watched real_run(const Command& command, const WatchRequest& request, const fs::path& folder,
                 const Workspace& workspace, Seconds timeout, Monitor& monitor,
                 const OnLook& on_fault) {
  const auto on_look = [&](const Watched& so_far) {
    monitor.set_calls(so_far.compared.calls);
    if (so_far.fault) on_fault(so_far);
  };
  Watched run = watch_command(command, request, Isolation(), folder, workspace, {timeout},
                              monitor.stop(), on_look);
  if (!run.failure.empty()) throw Error(run.failure);
  // These come from outside: a person, or the kernel when memory runs out.
  if (const int signal = run.exit.value_or(Exit{}).signal;
      !run.fault && (signal == SIGKILL || signal == SIGTERM || signal == SIGINT)) {
    throw Error("the program was ended by " + Exit{.signal = signal}.name() +
                ", perhaps for its memory");
  }
  if (run.timed_out && run.unfinished && run.unfinished->is_judging) {
    throw Error("torch-reduce itself did not finish judging " + in_words(run.unfinished->place));
  }
  return run;
}

/// How many reruns of that run's command may go on side by side.
int runs_at_once(const Watched& run, int that_fit, const Options& options) {
  constexpr int kCoresPerRun = 3;
  // They would share the user's files, or one job's ranks would wait for the other's.
  if (options.unconfined || run.compared.processes > 1) return 1;
  const auto cores = static_cast<int>(Resources::of_this_process().cores);
  return std::clamp(options.jobs > 0 ? options.jobs : cores / kCoresPerRun, 1, that_fit);
}

void run_program_check(ProgramVerdict& verdict) {
  Watched& run = verdict.run;
  const ProgramFinding finding = verdict.reruns->compare(run);
  run.fault = finding.fault;
  verdict.is_by_program_check = finding.fault.has_value();
  if (run.fault || !ends_well(run)) return;
  std::ranges::copy(left_out_of(finding, run, *verdict.reruns), std::back_inserter(run.skipped));
  if (finding.by_chance > 0) {
    verdict.notes.push_back(
        fmt::format("Uncompiled reruns differ among themselves in {}, so only the graph check has "
                    "judged those.",
                    counted(finding.by_chance, "call")));
  }
}

void compare_traces(ProgramVerdict& verdict, Monitor& monitor) {
  monitor.announce("comparing its traces with Python");
  const Watched& rerun = verdict.reruns->run({.compiles = false, .retraces = true});
  verdict.run.fault = rerun.fault;
  verdict.is_by_tracing = rerun.fault.has_value();
  if (rerun.fault || (ends_well(rerun) && rerun.skipped.empty())) return;
  verdict.notes.push_back("Not every trace could be compared with its Python code: " +
                          (rerun.skipped.empty()
                               ? how_it_ends(rerun, verdict.reruns->plan().limits.call)
                               : rerun.skipped.front().reason));
}

/// For a run that has not simply ended well. Throws Error if no compiler is to blame.
void judge_failure(const Options& options, ProgramVerdict& verdict, const std::stop_token& stop) {
  Watched& run = verdict.run;
  const Reruns::Plan& plan = verdict.reruns->plan();
  const Seconds timeout = plan.limits.call;
  const Watched& plain = verdict.reruns->run({.compiles = false, .says_compiling = ends_well(run)});
  if (!ends_well(plain) && !ends_well(run)) {
    throw Error((plain.refusals.empty() ? "the program fails without any compiler: "
                                        : "the program fails, and so does its uncompiled rerun: ") +
                how_it_ends(plain, timeout) + advice_on(plain.refusals));
  }
  run.refusals = plain.refusals;
  run.fault = fault_in_call(run, plain, timeout);
  // Its own check may have failed on a wrong result, which is then the fault.
  if (!run.fault && !run.dynamo_calls.empty() && !run.unfinished) run_program_check(verdict);
  if (run.fault || ends_well(run)) return;
  run.fault = fault_in_ending(run, timeout);
  Command unwatched = plan.command;
  if (!plan.isolation.is_on()) unwatched.grace = kTimeToUnwind;
  const bool must_be_stopped = options.max_calls > 0;
  verdict.is_doubtful = must_be_stopped
                            ? run.unfinished && run.unfinished->is_judging
                            : plan.isolation.run(unwatched, plan.limits.run, stop).succeeded();
}

}  // namespace

Command command_of(const Options& options, const Installation& installation) {
  Command command{options.command};
  if (is_notebook(options.source)) {
    command.arguments = {python_of(options, installation),
                         installation.package / "common/notebook.py", options.source};
    command.folder = options.source.parent_path();
  } else if (options.command.empty()) {
    command.arguments = {python_of(options, installation), options.source};
    std::ranges::copy(options.script_arguments, std::back_inserter(command.arguments));
  }
  // PyTorch's caches of whole graphs do not know what a setup file changes.
  if (!options.setup.empty()) {
    command.environment = {{"TORCHINDUCTOR_FX_GRAPH_CACHE", "0"},
                           {"TORCHINDUCTOR_AUTOGRAD_CACHE", "0"}};
  }
  return command;
}

std::string backend_in_program(const Options& options) {
  if (replaces_compiler(options)) return "eager";
  return names_backend(options) ? options.backend : "";
}

bool replaces_compiler(const Options& options) {
  return has_own_oracle(options) || !Backend::named(options.backend).uses_dynamo;
}

bool goes_beyond_program(const Options& options) {
  return replaces_compiler(options) || options.grad || !options.compile_options.empty() ||
         !options.reference_device.empty();
}

ProgramVerdict judge_eager_program(const Options& options, const Workspace& workspace,
                                   bool wants_captures, Monitor& monitor) {
  const Command command = command_of(options, workspace.installation());
  const Seconds timeout = timeout_of(options);
  ProgramVerdict verdict{.files = std::make_shared<TemporaryFolder>(workspace.scratch())};
  const WatchRequest request{
      .op_reference = OpReference{options.reference_device, options.reference_python},
      .setup = options.setup,
      .store = workspace.store().folder(),
      .captures = wants_captures,
      .max_calls = options.max_calls,
      .rtol = options.rtol,
      .atol = options.atol};
  Watched& run = verdict.run =
      real_run(command, request, verdict.files->path(), workspace, timeout, monitor, [](auto&) {});
  if (!run.fault && !ends_well(run)) {
    run.fault = fault_in_call(run, {}, timeout);
    if (!run.fault) {
      throw Error("the program fails, but not in a call that was compared: " +
                  how_it_ends(run, timeout));
    }
  }
  const auto& lacking = run.ops_without_reference;
  if (!run.fault && !lacking.empty()) {
    verdict.notes.push_back("These ops have no reference, and were not compared: " +
                            in_words({lacking.begin(), lacking.end()}) + ".");
  }
  if (!run.fault && run.compared.calls == 0 && run.skipped.empty()) {
    throw Error("the program runs no op that can be compared with that reference");
  }
  return verdict;
}

ProgramVerdict judge_program(const Options& options, const Workspace& workspace,
                             bool wants_captures, Monitor& monitor, const OnLook& on_fault) {
  const std::stop_token stop = monitor.stop();
  const Command command = command_of(options, workspace.installation());
  const Seconds timeout = timeout_of(options);
  ProgramVerdict verdict{.files = std::make_shared<TemporaryFolder>(workspace.scratch())};
  const WatchRequest request{.backend = backend_in_program(options),
                             .setup = options.setup,
                             .store = workspace.store().folder(),
                             .reference = options.reference,
                             .captures = wants_captures,
                             .surveys = goes_beyond_program(options) || !options.device.empty(),
                             .max_calls = options.max_calls,
                             .rtol = options.rtol,
                             .atol = options.atol};
  Watched& run = verdict.run;
  const auto has_room = [&] { return verdict.runs_at_once >= search::kLeastJobsToSpare; };
  {
    const MemoryGauge gauge;
    int that_fit = 1;
    bool has_told = false;
    const auto measure = [&](const Watched& so_far) {
      // The gauge would count the memory of what `on_fault` has started.
      if (!has_told) that_fit = gauge.runs_that_fit(so_far.device != "cpu");
      verdict.runs_at_once = runs_at_once(so_far, that_fit, options);
      if (so_far.fault && has_room() && !std::exchange(has_told, true)) on_fault(so_far);
    };
    run = real_run(command, request, verdict.files->path(), workspace, timeout, monitor, measure);
    measure(run);
  }
  if (replaces_compiler(options) && run.compared.calls == 0 && !run.archives.empty()) {
    if (!ends_well(run)) verdict.failure = how_it_ends(run, timeout);
    verdict.notes.emplace_back(
        "What the program exports was compiled with the options given here, not with its own.");
    return verdict;
  }
  if (run.python.empty() && !ends_well(run) && !run.has_unwatched_process) {
    throw Error("the program fails without any compiler: " + how_it_ends(run, timeout));
  }
  if (run.python.empty()) return verdict;
  const bool has_failed =
      !ends_well(run) || run.unfinished ||
      std::ranges::any_of(run.skipped, [](auto& call) { return !call.eager_raises.empty(); });
  const bool needs_program_check = !run.dynamo_calls.empty() && !replaces_compiler(options);
  try {
    verdict.reruns = std::make_shared<Reruns>(
        Reruns::Plan{command, request, options.setup,
                     Isolation::for_command(workspace, options.unconfined),
                     limits_of_reruns(options, run.length), verdict.runs_at_once},
        workspace, stop);
  } catch (const Error& problem) {
    if (run.fault || (!has_failed && !needs_program_check)) return verdict;
    const auto opening =
        ends_well(run)
            ? "its graphs are right. To check the Python around them"
            : fmt::format("the program fails ({}). To tell whether the compiler is to blame",
                          how_it_ends(run, timeout));
    throw Error(fmt::format("{}, {}", opening, problem.what()), problem.cause());
  }
  if (run.fault) return verdict;
  if (has_failed || needs_program_check) {
    monitor.announce("rerunning the program");
    verdict.reruns->start_like(run, {.compiles = false, .says_compiling = ends_well(run)});
  }
  // The fault is likely to lie where it has failed, unless it fails without a compiler too.
  if (wants_captures && !ends_well(run) && run.captures.empty()) {
    if (const auto fault = fault_in_call(run, {}, timeout)) {
      verdict.reruns->start_capture(fault->place);
      if (has_room()) on_fault(run);
    }
  }
  // A trace that fails on new inputs does so without the optimiser too.
  if (run.calls_trace) compare_traces(verdict, monitor);
  if (run.fault) return verdict;
  if (has_failed) {
    judge_failure(options, verdict, stop);
  } else if (needs_program_check) {
    run_program_check(verdict);
  }
  if (run.reached_max_calls && !run.fault) {
    verdict.notes.push_back(fmt::format("The program was stopped after {} (--max-calls).",
                                        counted(options.max_calls, "call")));
  }
  return verdict;
}

void require_comparison(const Watched& run) {
  if (!run.skipped.empty()) {
    const SkippedCall& call = run.skipped.front();
    throw Error(fmt::format("cannot compare {}: {}", in_words(call.place), call.reason));
  }
  if (run.compared.skipped > 0) {
    throw Error("a process of the program ended before all of its graphs had been compared");
  }
  if (run.has_unwatched_process) {
    throw Error(
        "a Python process of the program loads PyTorch, but cannot be watched. Start it without "
        "-I, -E and -S");
  }
  if (run.compared.calls == 0 && run.compared.graphs == 0) {
    throw Error(
        "the program calls no compiled code, so there is nothing to check. To check its eager ops, "
        "give --backend none with --reference-device, --reference-dtype or --reference-python");
  }
}

}  // namespace torch_reduce
