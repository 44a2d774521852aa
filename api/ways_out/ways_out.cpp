#include "api/ways_out/ways_out.h"

#include <fmt/format.h>

#include "api/options.h"
#include "api/run_record.h"
#include "api/sources/program_verdict.h"
#include "api/sources/source.h"
#include "api/ways_out/patient.h"
#include "graph/python/literal.h"
#include "minifier/diagnosis.h"
#include "oracles/backend.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Command, arguments, environment, folder)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UsersCommand, command, backend, max_calls)

namespace {

/// The model of a run that is being resumed, from its files.
Failing reloaded_model(const Json& saved, const SourceContext& context, Bench& bench) {
  Options options = context.options;
  options.source = saved.at("source").get<std::string>();
  options.inputs = saved.at("inputs").get<std::string>();
  saved.at("input_specs").get_to(options.input_specs);
  saved.at("compile_options").get_to(options.compile_options);
  options.seed = saved.at("seed");
  const Program model = load_model(checked(options), *bench.crew);
  auto diagnosis = diagnose(model, GradMode::unknown, context.findings.target, *bench.checker,
                            bench.crew->tools());
  if (!diagnosis.failing) throw Error("it no longer shows the fault");
  return *diagnosis.failing;
}

std::string note_on_unproven(const Error& problem) {
  return fmt::format("Ways out could not be proven on the original: {}.",
                     first_line(problem.what()));
}

/// Null, with a note, where there is only the reproducer.
std::unique_ptr<Patient> patient_of(const SourceContext& context, const RunFolder& folder,
                                    Bench& bench, Workshop& workshop) try {
  const Json saved = folder.load_patient();
  if (saved.contains("command")) {
    return command_patient(saved.at("command"), bench.origin, context, workshop);
  }
  if (!bench.crew || (!bench.model && !saved.contains("model"))) {
    throw Error("the run has not kept it");
  }
  return model_patient(bench.model ? *bench.model : reloaded_model(saved["model"], context, bench),
                       *bench.crew, context, workshop);
} catch (const Error& problem) {
  context.findings.notes.push_back(note_on_unproven(problem));
  return nullptr;
}

Json remedies_for(const Findings& findings) {
  const Explanation& explanation = findings.explanation;
  const auto filled = [&](const std::string& text) {
    return replace_all(text, "{application}", python_string(explanation.application));
  };
  Json remedies = Json::array();
  for (auto remedy : Backend::named(findings.target.backend).remedies) {
    const bool fits = remedy.subsystem == explanation.subsystem && !explanation.application.empty();
    if (!remedy.subsystem.empty() && !fits) continue;
    for (auto& argument : remedy.arguments) argument.second = filled(argument.second);
    remedies.push_back({{"arguments", remedy.arguments},
                        {"change", filled(remedy.change)},
                        {"lines", filled(remedy.lines)}});
  }
  return remedies;
}

/// The search in one workshop.
class WaysOutRun {
 public:
  WaysOutRun(const SourceContext& context, const RunFolder& folder, const fs::path& runs_in)
      : context_(context),
        findings_(context.findings),
        folder_(folder),
        workshop_(context, {runs_in, argument_variables(folder.load_command())}),
        events_(workshop_.new_folder() / "events") {}
  WaysOutRun(const WaysOutRun&) = delete;
  WaysOutRun& operator=(const WaysOutRun&) = delete;
  ~WaysOutRun() {
    context_.monitor.add_cost(workshop_.checker().count(), {});
    findings_.checks_for_ways_out += workshop_.checker().count();
  }

  /// Whether the reproducer shows its fault in the workshop, as screening needs.
  bool confirm() {
    const Symptom& wanted = fault_of(findings_);
    const Outcome outcome =
        workshop_.profile(findings_.reproducer, wanted, events_, /*tells_steps=*/true);
    if (outcome.symptoms.empty()) return false;
    fault_ = outcome.symptoms.front();
    return fault_.kind != Kind::exception || same_type(fault_, wanted);
  }

  void search(Bench& bench) {
    patient_ = patient_of(context_, folder_, bench, workshop_);
    if (patient_) found_.speeds = patient_->speeds();
    const std::vector<Idea> ideas = list_ideas();
    bool can_prove = patient_ != nullptr;
    const Prover prove = [&](size_t idea, int variant) -> std::optional<Attempt> {
      try {
        return can_prove ? patient_->attempt(ideas[idea], idea, variant) : std::nullopt;
      } catch (const Error& problem) {
        if (problem.cause() != Cause::cannot_isolate) throw;
        findings_.notes.push_back(note_on_unproven(problem));
        can_prove = false;
        return std::nullopt;
      }
    };
    try {
      search_ways_out(ideas, fault_, workshop_.checker(), prove, found_);
    } catch (const std::exception&) {
      conclude(/*is_complete=*/false);
      throw;
    }
    conclude(/*is_complete=*/can_prove);
  }

 private:
  std::vector<Idea> list_ideas() {
    const Json answer =
        workshop_.ask("list_ideas", {{"text", findings_.reproducer},
                                     {"events", events_},
                                     {"stage", findings_.explanation.first_failing_stage},
                                     {"device", device_type(findings_.device)},
                                     {"remedies", remedies_for(findings_)}});
    std::vector<Idea> ideas;
    for (const Json& idea : answer.at("ideas")) {
      ideas.push_back(
          {idea.at("way"), workshop_.check_of(idea.at("source"), findings_.reproducer, fault_),
           idea.at("family"), idea.at("is_group"), idea.at("group").get<std::optional<size_t>>()});
    }
    return ideas;
  }

  void conclude(bool is_complete) {
    // Those of the run that is being resumed.
    if (!is_complete && !findings_.ways_out.empty()) return;
    findings_.ways_out = found_.ways;
    findings_.ways_tried = found_.tried;
    findings_.runs_for_ways_out = found_.runs;
    if (found_.speeds.compiled || found_.speeds.eager) findings_.speeds = found_.speeds;
    const auto patch =
        patient_ && !found_.ways.empty() ? patient_->patch_of(found_.ways.front()) : std::nullopt;
    if (!patch && is_complete) fs::remove(folder_.path() / "workaround.patch");
    if (!patch) return;
    folder_.publish([&](const fs::path& staging) {
      write_file(staging / "workaround.patch", read_file(patch->file));
    });
    findings_.ways_out.front().in_patch = true;
    const fs::path ran_in = folder_.load_patient().at("command").get<UsersCommand>().command.folder;
    if (!fs::equivalent(patch->root, ran_in)) {
      findings_.notes.push_back(fmt::format(
          "The file to patch lies outside the command's folder, so run patch -p1 in {}.",
          patch->root.string()));
    }
  }

  SourceContext context_;
  Findings& findings_;
  const RunFolder& folder_;
  Workshop workshop_;
  fs::path events_;  // Of the reproducer as it is.
  Symptom fault_;    // As the watch words it.
  std::unique_ptr<Patient> patient_;
  WaysFound found_;
};

}  // namespace

void remember_patient(const SourceContext& context, const RunFolder& folder, Bench& bench) {
  const Options& options = context.options;
  Json saved = Json::object();
  if (bench.origin) {
    Command command = command_of(options, context.machine.site().installation());
    command.folder = bench.origin->folder;
    saved["command"] = UsersCommand{command, backend_in_program(options), options.max_calls};
  } else if (context.findings.failing) {
    bench.model = context.findings.failing;
    if (!is_program(options) && kind_of(options.source) != SourceKind::capture) {
      saved["model"] = {{"source", options.source},
                        {"inputs", options.inputs},
                        {"input_specs", options.input_specs},
                        {"compile_options", options.compile_options},
                        {"seed", options.seed}};
    }
  } else {
    return;
  }
  folder.save_patient(saved);
}

void find_ways_out(const SourceContext& context, const RunFolder& folder, Bench& bench) try {
  Findings& findings = context.findings;
  findings.status = "running";
  publish_results(findings, folder, context.machine.site());
  context.monitor.announce("finding a way out");
  bench.end_workers();

  // Some reproducers need files of the folder where the command ran.
  std::vector<fs::path> places = {folder.path()};
  if (const Json saved = folder.load_patient(); saved.contains("command")) {
    places.push_back(saved["command"].get<UsersCommand>().command.folder);
  }
  for (const fs::path& place : places) {
    WaysOutRun run(context, folder, place);
    if (run.confirm()) return run.search(bench);
  }
  throw Error("repro.py does not fail where candidates are checked");
} catch (const Error& problem) {
  if (problem.cause() == Cause::cannot_write) throw;
  context.findings.notes.push_back(
      fmt::format("The search for a way out ended early: {}.", first_line(problem.what())));
}

}  // namespace torch_reduce
