#include "api/reproducer_files.h"
#include "api/ways_out/patient.h"
#include "support/error.h"

namespace torch_reduce {
namespace {

/// The whole model as a script like the reproducer, so that each idea applies to it alike.
class ModelPatient : public Patient {
 public:
  ModelPatient(const Failing& model, Crew& crew, const SourceContext& context, Workshop& workshop)
      : context_(context), workshop_(workshop), fault_(model.symptom) {
    const fs::path folder = workshop.new_folder();
    text_ = write_reproducer_files(model, context.findings.target, style_for(context.options),
                                   folder / "repro.py", crew);
    runs_.emplace(context, Surroundings{folder});
    const fs::path events = workshop.new_folder() / "events";
    const Outcome outcome = runs_->profile(text_, fault_, events, /*tells_steps=*/false);
    context.monitor.add_cost(1, {});
    if (outcome.symptoms.empty()) throw Error("as a script, it does not show the fault");
    fault_ = outcome.symptoms.front();
    faulty_ = workshop.measures(events);
    workshop.ask("adopt_model", {{"events", events}, {"text", text_}});
  }

  std::optional<Attempt> attempt(const Idea& idea, size_t number, int variant) override {
    const Json change = workshop_.ask(
        "change",
        {{"idea", number}, {"variant", variant}, {"reason", ""}, {"folder", ""}, {"into", ""}});
    if (change.empty()) return std::nullopt;
    context_.monitor.announce("proving a way out");
    const fs::path events = workshop_.new_folder() / "events";
    const Json watch = {{"timed", faulty_.place.value_or(Place{.function = "f", .call = 1})}};
    const Outcome outcome =
        runs_->checker()
            .start(runs_->check_of(change.at("source"), text_, fault_, watch, events))
            .outcome.get();
    context_.monitor.add_cost(1, {});
    Attempt attempt{way_of(idea, change, WayOut::Proof::model)};
    attempt.way.lines = idea.way.lines;  // The reproducer spells its ops as a person would.
    locate(change.at("op"), attempt.way);
    if (const auto flaw = flaw_in(outcome, fault_); !flaw.empty()) {
      attempt.flaw = "in the model " + flaw;
      return attempt;
    }
    const Measures measures = workshop_.measures(events);
    attempt.flaw = faulty_.ops_of_last_graph > 0 && !measures.place
                       ? "the model is then not compiled and compared"
                       : flaw_in_compiling(measures, faulty_);
    attempt.way.seconds = measures.compiled;
    attempt.eager_seconds = measures.eager;
    return attempt;
  }

  [[nodiscard]] Speeds speeds() const override {
    const bool has_backward = faulty_.place && faulty_.place->in_backward;
    return {faulty_.compiled, faulty_.eager,
            has_backward ? "one call of the model, with its backward" : "one call of the model"};
  }

 private:
  void locate(const std::string& op, WayOut& way) const {
    const auto& failing = context_.findings.failing;
    for (const Call& call : failing ? failing->program.calls : std::vector<Call>{}) {
      if (call.op->base_name() != op || call.origin.file.empty()) continue;
      way.file = call.origin.file;
      way.line = call.origin.line;
    }
  }

  SourceContext context_;
  Workshop& workshop_;
  std::optional<Workshop> runs_;  // In the folder of the model's data.
  std::string text_;
  Symptom fault_;
  Measures faulty_;
};

}  // namespace

std::unique_ptr<Patient> model_patient(const Failing& model, Crew& crew,
                                       const SourceContext& context, Workshop& workshop) {
  return std::make_unique<ModelPatient>(model, crew, context, workshop);
}

}  // namespace torch_reduce
