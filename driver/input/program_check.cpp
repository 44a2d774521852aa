// The first check of a script or command.

#include <fmt/format.h>

#include "driver/input/captures.h"
#include "driver/input/input_checker.h"
#include "driver/input/models.h"
#include "driver/input/packages.h"
#include "oracles/candidate_text.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// Throws Error if an all-clear would rest on nothing.
void require_grounds(const ProgramVerdict& program, const Options& options) {
  const Watched& run = program.run;
  if (!program.failure.empty()) {
    throw Error("the models that the program exports show no fault, but it fails: " +
                program.failure);
  }
  if (run.fault) return;
  const bool has_only_archives = run.compared.calls == 0 && !run.archives.empty();
  if (!has_only_archives || !run.skipped.empty()) require_comparison(run);
  if (replaces_compiler(options) && run.surveys.empty() && !has_only_archives) {
    throw Error("torch.compile compiled no graph in this program, so there is nothing to check");
  }
}

}  // namespace

const ProgramVerdict& InputChecker::run_program() {
  Options& options = context_.options;
  // The workers warm up meanwhile. Only its run tells which interpreter a command has.
  if (goal_ != Goal::verdict) WorkerSet::start_servers(context_.servers, options);
  try {
    if (!options.device.empty()) judge();
  } catch (const Error& problem) {
    if (problem.cause() != Cause::no_pytorch || options.command.empty()) throw;
  }
  context_.monitor.announce("running the program");
  const auto has_other_python = [&](const Watched& run) {
    return !options.command.empty() && options.pythons.empty() && !run.python.empty() &&
           fs::path(run.python).parent_path() != fs::path(context_.python()).parent_path();
  };
  // CUDA contexts take as long to start as the program takes to end.
  const auto start_workers = [&](const Watched& run) {
    if (goal_ == Goal::verdict || run.device != "cuda" || has_other_python(run)) return;
    judge();
    start_.graphs->start_ahead_on_gpu();
  };
  const bool wants_captures = goal_ != Goal::verdict;
  const Workspace& workspace = context_.workspace();
  start_.program =
      checks_ops(options)
          ? judge_eager_program(options, workspace, wants_captures, context_.monitor)
          : judge_program(options, workspace, wants_captures, context_.monitor, start_workers);
  const Watched& run = start_.program.run;
  for (const std::string& text : run.log) context_.monitor.log(text);
  if (has_other_python(run)) {
    options.pythons = {run.python};
    start_.graphs.reset();
  }
  name_pytorch(run.pytorch);
  if (!options.device.empty()) judge();
  return start_.program;
}

InitialCheck InputChecker::check_eager_program(InitialCheck check) {
  Options& options = context_.options;
  if (!options.reference_python.empty()) {
    const auto version = context_.servers.eager_server(options.reference_python)
                             .greeting(context_.monitor.stop())
                             .version;
    check.notes.push_back("The reference is PyTorch " + version + ".");
  }
  const ProgramVerdict& program = run_program();
  const Watched& run = program.run;
  check.device = run.device;
  check.pytorch = run.pytorch;
  check.size = {run.ops, run.elements};
  check.compared = run.compared;
  check.outcome.emplace();
  std::ranges::copy(program.notes, std::back_inserter(check.notes));
  if (!run.fault) {
    require_comparison(run);
    return check;
  }
  check.location = run.fault->location;
  check.outcome = {.verdict = Verdict::mismatch, .symptoms = {run.fault->symptom}};
  if (goal_ == Goal::verdict) return check;
  start_.command = faulty_command(run);
  if (ends_program(run.fault->symptom.kind)) {
    check.notes.emplace_back("A graph needs the op's result, so this call is not reduced.");
    return check;
  }
  start_.check = check;
  if (options.device.empty()) options.device = run.device;
  GraphJudge graphs = judge();
  const auto [verdict, reasons] = find_capture(program, graphs, context_.monitor);
  if (verdict) return with_verdict(check, *verdict);
  check.notes.push_back("That call alone does not show the fault, so nothing is reduced" +
                        (reasons.empty() ? "." : ": " + join(reasons, "; ") + "."));
  return check;
}

FaultyCommand InputChecker::faulty_command(const Watched& run) const {
  const Options& options = context_.options;
  FaultyCommand command{options.command, fs::current_path(), run.fault.value(),
                        std::max(run.compared.calls, run.compared.op_calls),
                        start_.program.runs_at_once};
  if (options.command.empty()) {
    command.words = command_of(options, context_.workspace().installation()).arguments;
    command.words.front() = "python";
    if (is_notebook(options.source)) command.folder = options.source.parent_path();
  }
  return command;
}

InitialCheck InputChecker::check_program(InitialCheck check) {
  const Options& options = context_.options;
  const ProgramVerdict& program = run_program();
  const Watched& run = program.run;
  if (!names_backend(options)) check.target.backend = run.backend;
  check = {check.input,
           check.target,
           run.device,
           run.pytorch,
           {run.ops, run.elements},
           run.noise.value_or(Outcome{}),
           {},
           run.compared,
           {},
           program.notes};
  context_.monitor.set_size({run.ops, run.elements});
  if (!run.fault || replaces_compiler(options)) {
    check = survey(check, run);
    if (check.failing) return check;
    require_grounds(program, options);
  }
  if (!run.fault) return check;

  const CallFault& fault = *run.fault;
  check.location = fault.location;
  check.outcome = {.verdict = Verdict::mismatch, .symptoms = {fault.symptom}};
  if (program.is_by_tracing) {
    check.notes.emplace_back(
        "No compiler is at fault, so nothing is reduced. Write that line with tensor ops such as "
        "torch.where, or script that function in place of tracing it.");
    return check;
  }
  // No change to the program reaches a package that was built earlier.
  const bool is_prebuilt = run.package && run.package->function == fault.place.function;
  if (!is_prebuilt) start_.command = faulty_command(run);
  if (!program.is_doubtful) {
    if (goal_ == Goal::verdict) return check;
    start_.check = check;  // The verdict needs no graph.
    context_.monitor.notify(in_words(fault.place) + " differs");
  }
  GraphJudge graphs = judge();
  const auto [verdict, reasons] = find_capture(program, graphs, context_.monitor);
  if (verdict) return with_verdict(check, *verdict);
  if (is_prebuilt) return with_rebuild(check, [&] { return notes_on(run.package.value()); });
  if (program.is_doubtful) {
    throw Error("the program fails only while it is watched: " + fault.symptom.message +
                advice_on(run.refusals));
  }
  check.notes.push_back("No graph keeps this fault, so the Python source is reduced" +
                        (reasons.empty() ? "." : ": " + join(reasons, "; ") + "."));
  return check;
}

InitialCheck InputChecker::survey(InitialCheck check, const Watched& run) {
  const Options& options = context_.options;
  const bool goes_beyond = goes_beyond_program(options);
  if (goes_beyond && !run.fault && !run.reasons.empty()) {
    throw Error("a graph of the program cannot be captured: " + join(run.reasons, "; "));
  }
  const bool is_asked_for =
      goes_beyond || (!options.device.empty() && device_type(options.device) != run.device);
  for (const CapturedCall& call : run.surveys) {
    if (!is_asked_for && !call.is_loud) continue;
    try {
      const auto subject =
          judge().subject_of(call, options.grad || run.compared.backward_passes > 0);
      if (!subject) continue;
      const auto verdict =
          is_asked_for ? judge().judge(*subject) : judge().judge_behind_noise(*subject);
      // Only a wrong number can hide in noise. The program's own layouts were compared.
      if (!is_asked_for && verdict.failing && verdict.failing->symptom.kind == Kind::metadata)
        continue;
      check = with_verdict(check, verdict);
      if (is_asked_for && verdict.outcome.verdict != Verdict::match) start_.subject = subject;
    } catch (const Error& problem) {
      // The program itself has its verdict.
      if (is_asked_for || problem.cause() != Cause::input) throw;
      check.notes.push_back(context_.monitor.note_on(
          fmt::format("The noise of {} could hide a fault, and no search for one could be made",
                      in_words(call.place)),
          problem));
    }
    if (!check.failing) continue;
    check.location = call.place;
    return check;
  }
  if (run.compared.calls > 0) return check;
  for (const CapturedCall& archive : run.archives) {
    GraphJudge graphs = judge();
    const Subject subject =
        graphs.subject_of(load_archive(archive.file, options, start_.graphs->workers()));
    check = with_verdict(check, graphs.judge(subject, GradMode::unknown));
    check.compared = {1, check.compared.graphs + 1, check.compared.calls + 1};
    if (!check.failing) continue;
    check.location = archive.place;
    break;
  }
  return check;
}

std::vector<std::string> InputChecker::notes_on(const LoadedPackage& loaded) {
  const PackageCheck package(loaded.file, loaded.reference, context_.options,
                             start_.graphs->workers());
  if (package.outcome().verdict == Verdict::mismatch) return package.notes_on_rebuild();
  return {
      "A rebuild of that call's ops is right, and so is the package on its example inputs. Save "
      "that call's inputs, and give them with the package as --inputs."};
}

}  // namespace torch_reduce
