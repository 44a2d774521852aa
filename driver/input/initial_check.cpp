#include "driver/input/initial_check.h"

#include <fmt/format.h>

#include "driver/input/captures.h"
#include "driver/input/models.h"
#include "driver/input/packages.h"
#include "driver/input/saved_fault.h"
#include "oracles/candidate_text.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// Noise that was found earlier stands against a match.
InitialCheck with_verdict(InitialCheck check, const GraphVerdict& verdict) {
  check.target = verdict.target;
  check.size = verdict.size;
  check.device = verdict.device;
  check.failing = verdict.failing;
  if (verdict.outcome.verdict != Verdict::match || !check.outcome) check.outcome = verdict.outcome;
  if (verdict.is_part) {
    check.notes.emplace_back(
        "The model's own rounding noise hides this fault. It shows in a part of the model.");
  }
  return check;
}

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

class InputChecker {
 public:
  InputChecker(RunContext context, Goal goal) : context_(std::move(context)), goal_(goal) {}

  Start run() && {
    const Options& options = context_.options;
    const bool is_live = kind_of(options.source) == ModelKind::capture;
    InitialCheck named{.input = is_live ? options.source.stem() : options.source.filename(),
                       .target = target_of(options)};
    if (!options.command.empty()) named.input = join(options.command, " ");
    if (is_saved_fault(options.source)) named.input = options.source.parent_path().filename();
    start_.check = named;
    context_.monitor.attempt([&] {
      if (is_saved_fault(options.source)) {
        start_.check = check_saved_fault(named);
      } else if (checks_ops(options)) {
        start_.check = check_eager_program(named);
      } else if (is_program(options)) {
        start_.check = check_program(named);
      } else {
        start_.check = options.reference.empty() ? check_model(named) : check_package(named);
      }
    });
    if (start_.graphs) start_.check.pytorch = start_.graphs->workers().pytorch();
    start_.pythons = options.pythons;
    return std::move(start_);
  }

 private:
  /// Starts the workers at the first call.
  GraphJudge judge() {
    if (!start_.graphs) {
      context_.monitor.announce("starting");
      const Options& options = context_.options;
      start_.graphs = std::make_unique<GraphSession>(
          context_, is_program(options) || is_saved_fault(options.source));
    }
    return {context_, *start_.graphs, goal_ == Goal::reduction};
  }

  /// Says which is under test, unless it is that of the package's own environment.
  void name_pytorch(const std::string& version) const {
    const fs::path python = context_.python();
    const fs::path own = context_.workspace().installation().own_python;
    if (version.empty() || python.parent_path() == own.parent_path()) return;
    context_.monitor.notify("testing PyTorch " + version + " of " + python.string());
  }

  InitialCheck check_model(InitialCheck check) {
    const Options& options = context_.options;
    GraphJudge graphs = judge();
    name_pytorch(start_.graphs->workers().pytorch());
    context_.monitor.announce("loading");
    Graph model = load_model(options, start_.graphs->workers());
    if (model.op_count() == 0) {
      throw Error(
          model.outputs.empty()
              ? "the model returns no tensor and changes none, so there is nothing to compare"
              : "the model runs no op, so there is nothing to compile");
    }
    if (options.grad && model.differentiable.empty()) {
      throw Error("--grad: no input or parameter of the model requires grad");
    }
    check.compared = {1, 1, 1, options.grad ? 1 : 0};
    const bool is_live = kind_of(options.source) == ModelKind::capture;
    return with_verdict(check,
                        graphs.judge(start_.subject.emplace(graphs.subject_of(std::move(model))),
                                     is_live ? GradMode::known : GradMode::unknown));
  }

  InitialCheck check_package(InitialCheck check) {
    const Options& options = context_.options;
    GraphJudge graphs = judge();
    name_pytorch(start_.graphs->workers().pytorch());
    context_.monitor.announce("checking");
    const PackageCheck package(options.source, options.reference, options,
                               start_.graphs->workers());
    Subject subject = graphs.subject_of(package.graph());
    check.target.backend = subject.target.backend = "aoti";
    check.size = Extent::of(subject.graph);
    check.device = device_of(subject.graph);
    check.outcome = package.outcome();
    check.compared = {1, 1, package.calls()};
    if (package.outcome().verdict != Verdict::mismatch || goal_ == Goal::verdict) return check;
    start_.check = check;  // The verdict needs no rebuild.
    const GraphVerdict rebuilt = graphs.judge(subject);
    const Symptom& fault = package.outcome().symptoms.front();
    if (rebuilt.failing && rebuilt.outcome.find(fault, Precision::as_graph) != nullptr) {
      return with_verdict(check, rebuilt);
    }
    return with_rebuild(check, [&] { return package.notes_on_rebuild(); });
  }

  InitialCheck with_rebuild(InitialCheck check,
                            const std::function<std::vector<std::string>()>& notes) {
    context_.monitor.announce("rebuilding the package");
    try {
      std::ranges::copy(notes(), std::back_inserter(check.notes));
    } catch (const Error& problem) {
      check.notes.push_back(context_.monitor.note_on("The package could not be rebuilt", problem));
    }
    return check;
  }

  /// For a package that the program only loads, and whose fault its captured graph does not keep.
  std::vector<std::string> notes_on(const LoadedPackage& loaded) {
    const PackageCheck package(loaded.file, loaded.reference, context_.options,
                               start_.graphs->workers());
    if (package.outcome().verdict == Verdict::mismatch) return package.notes_on_rebuild();
    return {
        "A rebuild of that call's ops is right, and so is the package on its example inputs. Save "
        "that call's inputs, and give them with the package as --inputs."};
  }

  /// That it does not show here is no all-clear for the job.
  InitialCheck check_saved_fault(InitialCheck check) {
    start_.program = load_saved_fault(context_.options.source, context_.workspace().store());
    const Watched& run = start_.program.run;
    GraphJudge graphs = judge();
    const WorkerSet& workers = start_.graphs->workers();
    name_pytorch(workers.pytorch());
    if (context_.options.device.empty() && run.device == "cuda" && !workers.has_cuda()) {
      throw Error(
          "this fault was found on a GPU, and there is none here. To try the CPU, give --device "
          "cpu");
    }
    const auto [verdict, reasons] = find_capture(start_.program, graphs, context_.monitor);
    if (!verdict) {
      throw Error(
          fmt::format("the saved graph does not show its fault here, with PyTorch {}. It was found "
                      "with {} on {}{}{}",
                      workers.pytorch(), run.pytorch, run.device, reasons.empty() ? "" : ", and ",
                      join(reasons, "; ")));
    }
    check.location = run.fault.value().location;
    return with_verdict(check, *verdict);
  }

  const ProgramVerdict& run_program() {
    Options& options = context_.options;
    // The workers warm up meanwhile. Only its run tells which interpreter a command has.
    if (goal_ != Goal::verdict) WorkerSet::start_servers(context_.servers, options);
    try {
      if (!options.device.empty()) judge();
    } catch (const Error& problem) {
      if (problem.cause() != Cause::no_pytorch || options.command.empty()) throw;
    }
    context_.monitor.announce("running the program");
    const auto judge_it = checks_ops(options) ? judge_eager_program : judge_program;
    start_.program =
        judge_it(options, context_.workspace(), goal_ != Goal::verdict, context_.monitor);
    const Watched& run = start_.program.run;
    for (const std::string& text : run.log) context_.monitor.log(text);
    if (!options.command.empty() && options.pythons.empty() && !run.python.empty() &&
        fs::path(run.python).parent_path() != fs::path(context_.python()).parent_path()) {
      options.pythons = {run.python};
      start_.graphs.reset();
    }
    name_pytorch(run.pytorch);
    if (!options.device.empty()) judge();
    return start_.program;
  }

  InitialCheck check_eager_program(InitialCheck check) {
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

  [[nodiscard]] FaultyCommand faulty_command(const Watched& run) const {
    const Options& options = context_.options;
    FaultyCommand command{options.command, fs::current_path(), run.fault.value(),
                          std::max(run.compared.calls, run.compared.op_calls)};
    if (options.command.empty()) {
      command.words = command_of(options, context_.workspace().installation()).arguments;
      command.words.front() = "python";
      if (is_notebook(options.source)) command.folder = options.source.parent_path();
    }
    return command;
  }

  InitialCheck check_program(InitialCheck check) {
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

  /// Checks each graph under options that the program does not have, or else behind loud noise.
  InitialCheck survey(InitialCheck check, const Watched& run) {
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

  RunContext context_;
  Goal goal_;
  Start start_;
};

}  // namespace

Start check_input(const RunContext& context, Goal goal) {
  Start start = InputChecker(context, goal).run();
  if (auto& outcome = start.check.outcome;
      has_own_oracle(context.options) && outcome && !start.check.failing) {
    if (outcome->symptoms.empty()) outcome->message = "the test does not accept the original model";
    if (goal == Goal::reduction) {
      throw Error(
          "the test does not accept the original model. It must exit 0, or return true, while the "
          "fault is there.");
    }
  }
  return start;
}

}  // namespace torch_reduce
