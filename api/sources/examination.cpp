#include "api/sources/examination.h"

#include "api/evidence.h"
#include "api/options.h"
#include "api/sources/source.h"
#include "oracles/candidate_text.h"
#include "support/text.h"

namespace torch_reduce {

Examination::Examination(Machine& machine, Options& options, Bench& bench, Monitor& monitor,
                         Findings& findings)
    : machine_(machine),
      options_(options),
      bench_(bench),
      monitor_(monitor),
      findings_(findings),
      target_(target_of(options)) {
  const bool is_live = kind_of(options.source) == SourceKind::capture;
  findings.source = is_live ? options.source.stem() : options.source.filename();
  if (!options.command.empty()) findings.source = join(options.command, " ");
  findings.target = target_;
}

Crew& Examination::crew() {
  if (bench_.crew) return *bench_.crew;
  monitor_.announce("starting");
  target_.reference_device =
      bench_.crew.emplace(machine_, options_, is_program(options_), monitor_.stop())
          .reference_device();
  return *bench_.crew;
}

void Examination::name_pytorch(const std::string& version) {
  const Installation& installation = machine_.site().installation();
  const fs::path python = python_of(options_, installation);
  if (python.parent_path() == fs::path(installation.own_python).parent_path()) return;
  monitor_.notify("testing PyTorch " + version + " of " + python.string());
}

void Examination::diagnose(Sequel sequel, bool needs_graph) {
  // A user's own oracle must accept the original before it is shown anything else.
  sequel_ = has_own_oracle(options_) ? Sequel::none : sequel;
  is_program(options_) ? examine_program(needs_graph) : examine_saved_model();
  if (sequel == Sequel::reduction && has_own_oracle(options_) && !findings_.failing) {
    throw Error(
        "the test does not accept the original model. It must exit 0, or return true, "
        "while the fault is there.");
  }
  findings_.has_verdict = true;
}

void Examination::examine_saved_model() {
  findings_.device = crew().device();
  name_pytorch(crew().pytorch());
  monitor_.announce("loading");
  const Program model = load_model(options_, crew());
  if (model.op_count() == 0) {
    throw Error(model.outputs.empty()
                    ? "the model returns no tensor and changes none, so there is nothing to compare"
                    : "the model runs no op, so there is nothing to compile");
  }
  if (options_.grad && model.differentiable.empty()) {
    throw Error("--grad: no input or parameter of the model requires grad");
  }
  examine(model,
          kind_of(options_.source) == SourceKind::capture ? GradMode::known : GradMode::unknown);
  findings_.compared = {1, 1, 1, options_.grad ? 1 : 0};
}

void Examination::begin_checking(const Program& model) {
  findings_.before = Extent::of(model);
  findings_.target = target_;
  findings_.device = device_of(model);
  if (!bench_.checker)
    findings_.pytorch = start_checking(bench_, model, options_, machine_, monitor_);
  monitor_.announce("checking");
}

Outcome Examination::examine(const Program& model, GradMode grad_mode) {
  begin_checking(model);
  const auto on_likely = [&](const Failing& likely) {
    begin_evidence(likely, target_, style_for(options_), bench_);
  };
  return take_over(torch_reduce::diagnose(model, grad_mode, target_, *bench_.checker,
                                          crew().tools(), sequel_, on_likely),
                   model);
}

void Examination::look_behind_noise(const Program& model) {
  if (model.op_count() >= kLeastOpsForHeadStart) {
    begin_checking(model);
    auto quick = diagnose_distinct_calls(model, target_, *bench_.checker, crew().tools());
    if (quick.failing) {
      take_over(std::move(quick), model);
      return;
    }
  }
  examine(model, GradMode::known);
}

Outcome Examination::take_over(Diagnosis diagnosis, const Program& model) {
  if (diagnosis.outcome.verdict != Verdict::match) findings_.outcome = diagnosis.outcome;
  findings_.failing = std::move(diagnosis.failing);
  if (has_own_oracle(options_) && !findings_.failing) {
    findings_.outcome.message = "the test does not accept the original model";
  }
  if (findings_.failing && findings_.failing->program.outputs != model.outputs) {
    findings_.notes.emplace_back(
        "The model's own rounding noise hides this fault. It shows in a part of the model.");
  }
  return diagnosis.outcome;
}

}  // namespace torch_reduce
