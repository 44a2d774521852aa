#include "api/sources/program_verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "api/options.h"
#include "oracles/backend.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr double kMostSlowdownOfRerun = 10;

std::string type_of(const Symptom& exception) {
  return exception.message.substr(0, exception.message.find(':'));
}

bool raises(const Watched& run, const Place& place, const std::string& type) {
  return std::ranges::any_of(run.raised, [&](const CallFault& raised) {
    return raised.place.function == place.function && type_of(raised.symptom) == type;
  });
}

/// Where a run that ends badly went wrong, as far as it can tell by itself.
std::optional<Place> suspect_in(const Watched& run) {
  if (!run.raised.empty() && !run.timed_out && !ends_well(run)) return run.raised.back().place;
  if (run.unfinished) return run.unfinished->place;
  // The latest call may have spoiled what the program read after it.
  return run.uncaught ? std::optional(run.uncaught->place) : std::nullopt;
}

/// The fault of a run that failed inside compiled code, where the plain run did not.
std::optional<CallFault> fault_in_call(const Watched& run, const Watched& plain, Seconds timeout) {
  for (auto raised = run.raised.rbegin(); !ends_well(run) && raised != run.raised.rend();
       ++raised) {
    if (!run.timed_out && !raises(plain, raised->place, type_of(raised->symptom))) return *raised;
  }
  for (const SkippedCall& call : run.skipped) {
    if (raises(plain, call.place, call.plain_raises)) {
      const auto message = "the plain code raises " + call.plain_raises + ", and the compiled not";
      return CallFault{call.place, {Kind::state, call.plain_raises, message}, "", call.place};
    }
  }
  if (!run.unfinished || run.unfinished->is_judging || (ends_well(run) && plain.unfinished)) {
    return std::nullopt;
  }
  const Place& place = run.unfinished->place;
  if (run.timed_out) {
    return CallFault{place, {Kind::hang, "", how_it_ends(run, timeout)}, "", place};
  }
  if (run.uncaught && place.in_backward) return CallFault{place, run.uncaught->symptom, "", place};
  const Exit exit = run.exit.value_or(Exit{});
  const auto message = exit.succeeded() ? "its process ends there" : how_it_ends(run, timeout);
  return CallFault{place, {Kind::crash, exit.name(), message}, "", place};
}

/// The fault of a run that failed with every call right, or while we judged one.
CallFault fault_in_ending(const Watched& run, Seconds timeout) {
  const Place last = run.first_compared.empty() ? Place{} : run.first_compared.back();
  const Place place = run.unfinished ? run.unfinished->place : last;
  const auto message = "with compilation off it succeeds; as it is, " + how_it_ends(run, timeout);
  if (run.uncaught) {
    return {
        place, {Kind::exception, "", run.uncaught->symptom.message}, "", run.uncaught->location};
  }
  return {place, {Kind::crash, run.exit.value_or(Exit{}).name(), message}, "", place};
}

Isolation isolation_of_rerun(const Watched& run, const Options& options, const Site& site,
                             Seconds timeout) try {
  return Isolation::for_command(site, options.unconfined);
} catch (const Error& problem) {
  throw Error(fmt::format("the program fails ({}). To tell whether the compiler is to blame, {}",
                          how_it_ends(run, timeout), problem.what()),
              problem.cause());
}

void add_notes(const Options& options, ProgramVerdict& verdict) {
  if (verdict.run.reached_max_calls && !verdict.run.fault) {
    verdict.notes.push_back(fmt::format("The program was stopped after {} (--max-calls).",
                                        counted(options.max_calls, "call")));
  }
  for (const SkippedCall& call : verdict.run.skipped) {
    if (verdict.run.fault) break;
    verdict.notes.push_back(
        fmt::format("Not compared: {}, since {}.", in_words(call.place), call.reason));
  }
}

}  // namespace

Command command_of(const Options& options, const Installation& installation) {
  Command command{options.command};
  if (options.command.empty()) {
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

bool ends_well(const Watched& run) {
  return !run.timed_out && (!run.exit || run.exit->succeeded());
}

std::string how_it_ends(const Watched& run, Seconds timeout) {
  if (run.timed_out) return fmt::format("no result after {:g} s", timeout.count());
  if (run.uncaught) return run.uncaught->symptom.message;
  return fmt::format("it ends with {}{}{}", run.exit.value_or(Exit{}).name(),
                     run.last_words.empty() ? "" : ": ", run.last_words);
}

bool replaces_compiler(const Options& options) {
  return has_own_oracle(options) || !Backend::named(options.backend).uses_dynamo;
}

bool goes_beyond_program(const Options& options) {
  return replaces_compiler(options) || options.grad || !options.compile_options.empty() ||
         !options.reference_device.empty();
}

ProgramVerdict judge_program(const Options& options, const Site& site, bool wants_captures,
                             const std::stop_token& stop) {
  const Installation& installation = site.installation();
  const Command command = command_of(options, installation);
  const Seconds timeout(options.timeout.value_or(kDefaultTimeout));
  ProgramVerdict verdict{.files = std::make_shared<TemporaryFolder>(site.scratch())};
  WatchRequest request{.backend = backend_in_program(options),
                       .setup = options.setup,
                       .store = site.store().folder(),
                       .captures = wants_captures,
                       .surveys = goes_beyond_program(options) || !options.device.empty(),
                       .max_calls = options.max_calls,
                       .rtol = options.rtol,
                       .atol = options.atol,
                       .profiles = wants_captures && wants_ways_out(options)};
  const auto watch = [&](const char* name, const Isolation& isolation) {
    const auto folder = verdict.files->path() / name;
    fs::create_directory(folder);
    Watched watched =
        watch_command(command, request, isolation, folder, installation, timeout, stop);
    if (!watched.failure.empty()) throw Error(watched.failure);
    // These come from outside: a person, or the kernel when memory runs out.
    if (const int signal = watched.exit.value_or(Exit{}).signal;
        !watched.fault && (signal == SIGKILL || signal == SIGTERM || signal == SIGINT)) {
      throw Error("the program was ended by " + Exit{.signal = signal}.name() +
                  ", perhaps for its memory");
    }
    return watched;
  };
  const auto start = Clock::now();
  Watched& run = verdict.run = watch("compiled", Isolation());
  if (replaces_compiler(options) && run.compared.calls == 0 && !run.archives.empty()) {
    if (!ends_well(run)) verdict.failure = how_it_ends(run, timeout);
    verdict.notes.emplace_back(
        "What the program exports was compiled with the options given here, not with its own.");
    return verdict;
  }
  const bool plain_raises =
      std::ranges::any_of(run.skipped, [](auto& call) { return !call.plain_raises.empty(); });
  if (run.fault || (ends_well(run) && !run.unfinished && !plain_raises)) {
    add_notes(options, verdict);
    return verdict;
  }
  if (run.timed_out && run.unfinished && run.unfinished->is_judging) {
    throw Error("torch-reduce itself did not finish judging " + in_words(run.unfinished->place));
  }

  request.compiles = false;
  request.captures = true;
  request.capture_at = suspect_in(run);
  const bool is_in_our_code = run.unfinished && run.unfinished->is_judging;
  if (!wants_captures && !is_in_our_code) request.capture_at.reset();
  // Without any compiled call, the run that was seen is the plain one.
  const Isolation isolation =
      run.python.empty() ? Isolation() : isolation_of_rerun(run, options, site, timeout);
  const Watched plain = run.python.empty() ? run : watch("plain", isolation);
  if (!ends_well(plain)) {
    throw Error((plain.refusals.empty() ? "the program fails without any compiler: "
                                        : "the program fails, and so does its uncompiled rerun: ") +
                how_it_ends(plain, timeout) + advice_on(plain.refusals));
  }
  run.captures = plain.captures;
  run.reasons = plain.reasons;
  run.refusals = plain.refusals;
  run.fault = fault_in_call(run, plain, timeout);
  if (!run.fault && !ends_well(run)) {
    run.fault = fault_in_ending(run, timeout);
    const bool must_be_stopped = options.max_calls > 0;
    Command unwatched = command;
    if (!isolation.is_on()) unwatched.grace = kTimeToUnwind;
    const Seconds limit = timeout + (kMostSlowdownOfRerun * (Clock::now() - start));
    verdict.is_doubtful =
        must_be_stopped ? is_in_our_code : isolation.run(unwatched, limit, stop).succeeded();
  }
  add_notes(options, verdict);
  return verdict;
}

void require_comparison(const Watched& run) {
  for (const SkippedCall& call : run.skipped) {
    if (!run.compared_sites.contains(call.site)) {
      throw Error(fmt::format("cannot compare {}: {}", in_words(call.place), call.reason));
    }
  }
  if (run.compared.calls == 0) {
    throw Error("the program calls no compiled code, so there is nothing to check");
  }
  if (run.compared.graphs == 0) {
    throw Error("torch.compile compiled no graph in this program, so there is nothing to check");
  }
}

bool shows_same_fault(const Symptom& of_capture, const Symptom& of_program) {
  const auto is_any = [&](std::initializer_list<Kind> kinds) {
    return std::ranges::count(kinds, of_capture.kind) > 0;
  };
  switch (of_program.kind) {
    case Kind::exception:
      return is_any({Kind::exception}) && type_of(of_capture) == type_of(of_program);
    case Kind::crash:
      // Whether a stray access ends the process depends on what lies there.
      return is_any({Kind::crash, Kind::nondeterministic});
    case Kind::metadata:
      return is_any({Kind::metadata}) && of_capture.signature == of_program.signature;
    case Kind::gradient:
      return is_any({Kind::gradient, Kind::nondeterministic}) && of_program.signature.empty();
    case Kind::nondeterministic:
    case Kind::mutation:
    case Kind::value:
      // A graph's output may be what the Python code writes, or reads the next graph's shape from.
      return is_any({Kind::value, Kind::mutation, Kind::nondeterministic, Kind::crash});
    default:
      return of_capture.kind == of_program.kind;
  }
}

}  // namespace torch_reduce
