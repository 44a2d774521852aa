#include "followups/workarounds/validator.h"
#include "support/background.h"

namespace torch_reduce {
namespace {

/// The whole model as a script like the reproducer, so that each candidate applies to it alike.
class ModelValidator : public Validator {
 public:
  ModelValidator(const RunContext& context, const InitialCheck& check, const Original& original)
      : monitor_(context.monitor),
        folder_(context.workspace().scratch()),
        script_(original.write_model(folder_.path())),
        runner_(context, check, {folder_.path()}),
        events_(runner_.new_folder() / "events") {}

  void start_ahead() override {
    ahead_.emplace(monitor_.stop(),
                   [this](const std::stop_token& stop) { return profiling().run(stop); });
  }

  void adopt(const Findings& findings, ScriptRunner& editor) override {
    reduced_ = findings.reduction.reproducer.value().graph.value_or(Graph{});
    editor_ = &editor;
    const Outcome outcome = ahead_ && ahead_->get().is_decided()
                                ? ahead_->get()
                                : runner_.checker().start(profiling()).outcome.get();
    monitor_.add_cost(1);
    if (outcome.symptoms.empty()) throw Error("as a script, it does not show the fault");
    script_.fault = outcome.symptoms.front();
    faulty_ = editor.ask(question::Measure{events_});
    editor.ask(question::AdoptModel{events_, script_.text});
  }

  std::optional<Attempt> attempt(const Candidate& candidate, size_t number, int variant) override {
    const auto change = editor_->ask(question::Change{number, variant});
    if (!change) return std::nullopt;
    monitor_.announce("testing a workaround");
    const question::Run run{.unpatched = edits_code(candidate.workaround) ? script_.text : "",
                            .events = editor_->new_folder() / "events",
                            .timed = faulty_.place.value_or(Place{.function = "f", .call = 1}),
                            // It takes a whole model's rounding for a fault, so it judges only what
                            // the graph check cannot.
                            .heeds_assertion = !faulty_.place};
    const Outcome outcome = runner_.checker()
                                .start(runner_.check_of(change->source.value(), run, script_.fault))
                                .outcome.get();
    monitor_.add_cost(1);
    // With the reproducer's lines, which spell its ops as a person would.
    Attempt attempt{candidate.workaround};
    attempt.workaround.change = change->change;
    attempt.workaround.proven_on = Workaround::Proof::model;
    locate(change->op, attempt.workaround);
    if (const auto flaw = flaw_in(outcome, script_.fault); !flaw.empty()) {
      attempt.flaw = "in the model " + flaw;
      return attempt;
    }
    const Measures measures = editor_->ask(question::Measure{run.events});
    attempt.flaw = faulty_.ops_of_last_graph > 0 && !measures.place
                       ? "the model is then not compiled and compared"
                       : flaw_in_compiling(measures, faulty_);
    attempt.workaround.seconds = measures.compiled;
    attempt.eager_seconds = measures.eager;
    return attempt;
  }

  [[nodiscard]] Speeds speeds() const override {
    const bool has_backward = faulty_.place && faulty_.place->in_backward;
    return {faulty_.compiled, faulty_.eager,
            has_backward ? "one call of the model, with its backward" : "one call of the model"};
  }

 private:
  search::Check profiling() {
    return runner_.profiling(script_.text, script_.fault, events_, /*tells_passes=*/false);
  }

  void locate(const std::string& op, Workaround& workaround) const {
    for (const Call& call : reduced_.calls) {
      if (call.op->base_name() != op || call.origin.file.empty()) continue;
      workaround.file = call.origin.file;
      workaround.line = call.origin.line;
    }
  }

  Monitor& monitor_;
  Graph reduced_;
  ScriptRunner* editor_ = nullptr;
  TemporaryFolder folder_;  // Of the model's data.
  ModelScript script_;
  ScriptRunner runner_;
  fs::path events_;  // Of the model as it is.
  Measures faulty_;
  std::optional<Background<Outcome>> ahead_;
};

}  // namespace

std::unique_ptr<Validator> model_validator(const RunContext& context, const InitialCheck& check,
                                           const Original& original) {
  return std::make_unique<ModelValidator>(context, check, original);
}

}  // namespace torch_reduce
