#include "followups/workarounds/validator.h"
#include "support/text.h"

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
        source_(runner_.ask(question::Describe{{script_.text}})) {}

  void start_ahead() override { profile(); }

  [[nodiscard]] bool is_ready() override { return profile().run.is_ready(); }

  void start_attempt(const Candidate& candidate, size_t number, ScriptRunner& editor) override {
    // Only a setting reads the same without the profile.
    if (candidate.workaround.kind != Workaround::Kind::setting) return;
    const fs::path no_events = editor.new_folder() / "events";
    write_file(no_events, "");
    editor.ask(question::AdoptModel{no_events, script_.text});
    if (const auto change = editor.ask(question::Change{number, 0})) {
      const Place likely{
          .function = "f", .call = 1, .in_backward = script_.fault.kind == Kind::gradient};
      start(candidate, change->source.value(), likely);
    }
  }

  void adopt(const Findings& findings, ScriptRunner& editor) override {
    reduced_ = findings.reduction.reproducer.value().graph.value_or(Graph{});
    editor_ = &editor;
    // Beside the search it may have run out of memory, and is then made again.
    profile().run.outcome.wait();
    const auto [run, events] = profile();
    const Outcome& outcome = run.outcome.get();
    monitor_.add_cost(1);
    if (outcome.symptoms.empty()) throw Error("as a script, it does not show the fault");
    fault_ = outcome.symptoms.front();
    faulty_ = editor.ask(question::Measure{events});
    editor.ask(question::AdoptModel{events, script_.text});
  }

  std::optional<Attempt> attempt(const Candidate& candidate, size_t number, int variant) override {
    const auto change = editor_->ask(question::Change{number, variant});
    if (!change) return std::nullopt;
    monitor_.announce("testing a workaround");
    const auto [run, events] = start(candidate, change->source.value(), faulty_.place);
    const Outcome& outcome = run.outcome.get();
    monitor_.add_cost(1);
    // With the reproducer's lines, which spell its ops as a person would.
    Attempt attempt{candidate.workaround};
    attempt.workaround.change = change->change;
    attempt.workaround.proven_on = Workaround::Proof::model;
    locate(change->op, attempt.workaround);
    if (const auto flaw = flaw_in(outcome, fault_); !flaw.empty()) {
      attempt.flaw = "in the model " + flaw;
      return attempt;
    }
    const Measures measures = editor_->ask(question::Measure{events});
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
  ScriptRunner::Profile profile() {
    return runner_.start_profile(source_, script_.fault, /*tells_passes=*/false);
  }

  /// `place` is that of the fault, if the graph check sees it.
  ScriptRunner::Profile start(const Candidate& candidate, const Source& patched,
                              const std::optional<Place>& place) {
    const Place at = place.value_or(Place{.function = "f", .call = 1});
    question::Run run{
        .unpatched = edits_code(candidate.workaround) ? script_.text : "",
        .timed = Place{.function = at.function, .call = at.call, .in_backward = at.in_backward},
        // It takes a whole model's rounding for a fault, so it judges only what the graph check
        // cannot.
        .heeds_assertion = !place};
    run.events = folder_.path() / (digest(patched.text + to_text(run)) + ".events");
    return {runner_.checker().start(runner_.check_of(patched, run, fault_)), run.events};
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
  Source source_;
  Symptom fault_ = script_.fault;  // As the script shows it.
  Measures faulty_;
};

}  // namespace

std::unique_ptr<Validator> model_validator(const RunContext& context, const InitialCheck& check,
                                           const Original& original) {
  return std::make_unique<ModelValidator>(context, check, original);
}

}  // namespace torch_reduce
