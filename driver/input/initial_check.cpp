#include "driver/input/initial_check.h"

#include "driver/input/input_checker.h"
#include "driver/input/models.h"
#include "oracles/candidate_text.h"
#include "support/text.h"

namespace torch_reduce {

Start InputChecker::run() && {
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

InitialCheck InputChecker::with_verdict(InitialCheck check, const GraphVerdict& verdict) {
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

GraphJudge InputChecker::judge() {
  if (!start_.graphs) {
    context_.monitor.announce("starting");
    RunContext context = context_;
    Options& options = context.options;
    // A verdict takes one check at a time, and on a GPU each idle worker would cost a context.
    if (goal_ == Goal::verdict) options.jobs = 1;
    start_.graphs = std::make_unique<GraphSession>(
        context, is_program(options) || is_saved_fault(options.source));
  }
  return {context_, *start_.graphs, goal_ == Goal::reduction};
}

void InputChecker::name_pytorch(const std::string& version) const {
  const fs::path python = context_.python();
  const fs::path own = context_.workspace().installation().own_python;
  if (version.empty() || python.parent_path() == own.parent_path()) return;
  context_.monitor.notify("testing PyTorch " + version + " of " + python.string());
}

InitialCheck InputChecker::with_rebuild(InitialCheck check,
                                        const std::function<std::vector<std::string>()>& notes) {
  context_.monitor.announce("rebuilding the package");
  try {
    std::ranges::copy(notes(), std::back_inserter(check.notes));
  } catch (const Error& problem) {
    check.notes.push_back(context_.monitor.note_on("The package could not be rebuilt", problem));
  }
  return check;
}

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
