// The first check of a model, a package or a saved fault.

#include <fmt/format.h>

#include "driver/input/captures.h"
#include "driver/input/input_checker.h"
#include "driver/input/models.h"
#include "driver/input/packages.h"
#include "driver/input/saved_fault.h"
#include "support/text.h"

namespace torch_reduce {

InitialCheck InputChecker::check_model(InitialCheck check) {
  const Options& options = context_.options;
  GraphJudge graphs = judge();
  name_pytorch(start_.graphs->workers().pytorch());
  context_.monitor.announce("loading");
  Graph model = load_model(options, start_.graphs->workers());
  if (model.op_count() == 0) {
    throw Error(model.outputs.empty()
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

InitialCheck InputChecker::check_package(InitialCheck check) {
  const Options& options = context_.options;
  GraphJudge graphs = judge();
  name_pytorch(start_.graphs->workers().pytorch());
  context_.monitor.announce("checking");
  const PackageCheck package(options.source, options.reference, options, start_.graphs->workers());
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

InitialCheck InputChecker::check_saved_fault(InitialCheck check) {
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

}  // namespace torch_reduce
