#include "api/reduction.h"

#include "api/evidence.h"
#include "api/options.h"
#include "api/releases/releases.h"
#include "api/resumption.h"
#include "api/source_reduction.h"
#include "api/sources/examination.h"
#include "api/triggers.h"
#include "api/ways_out/ways_out.h"
#include "graph/footprint.h"
#include "report/summary.h"

namespace torch_reduce {
namespace {

/// The main fields of result.json.
Result result_from(const Findings& findings, const fs::path& folder = {}) {
  const Json json = to_result(findings);
  const auto text = [](const Json& field) {
    return field.is_string() ? field.get<std::string>() : "";
  };
  const auto size = [](const Json& field) {
    const Json lines = field.value("lines", Json());
    return Size{field.at("ops"), field.at("elements"), lines.is_null() ? 0 : lines.get<int64_t>()};
  };
  Result result{.status = json.at("status"),
                .verdict = text(json.at("verdict")),
                .kind = json.at("symptom").is_null() ? "" : text(json["symptom"].at("kind")),
                .message = json.at("message"),
                .before = size(json.at("before")),
                .after = size(json.at("after")),
                .checks = json.at("checks"),
                .seconds = json.at("seconds"),
                .first_failing_stage = text(json.at("first_failing_stage")),
                .notes = json.at("notes"),
                .json = to_text(json, 2),
                .summary = summary_of(json, folder)};
  if (!findings.reproducer.empty()) result.reproducer = folder / "repro.py";
  if (std::ranges::any_of(findings.ways_out, &WayOut::in_patch)) {
    result.patch = folder / "workaround.patch";
  }
  for (const auto& condition : json.at("conditions")) {
    result.conditions.push_back({condition.at("factor"), condition.at("text")});
  }
  for (const auto& way : json.at("ways_out")) {
    result.ways_out.push_back({way.at("change"), way.at("lines"), way.at("proven_on")});
  }
  return result;
}

/// A part of the model that takes far longer than the whole is stuck.
ReproducerStyle adapt_timeout(const Options& options, const Findings& findings, Bench& bench) {
  constexpr double kLeastAdaptiveTimeout = 120;
  ReproducerStyle style = style_for(options);
  if (bench.compiler_oracle && !options.timeout && findings.failing->symptom.kind != Kind::hang) {
    style.timeout = std::max(kLeastAdaptiveTimeout, 5 * findings.outcome.seconds);
    bench.compiler_oracle->set_timeout(Seconds(style.timeout));
  }
  return style;
}

void shrink(RunRecord& record, Bench& bench, Monitor& monitor, Findings& findings) {
  GraphChecker& checker = *bench.checker;
  const Failing start = *findings.failing;
  record.accept(start, false);
  monitor.set_journal(
      [&folder = record.folder()](auto& key, auto& outcome) { folder.log_check(key, outcome); });
  monitor.announce("reducing");
  const GraphEngine::Events events{
      .on_pass = [&](const Pass& pass) { monitor.announce(std::string(pass.name), false); },
      .on_smaller =
          [&](const Failing& failing, const Pass& pass) {
            const bool was_heavy = is_heavy(record.history().back().program);
            record.accept(failing, pass.changes_tensors);
            if (was_heavy) {
              checker.cancel_all();
              record.collect_store();
            }
            monitor.announce(std::string(pass.name));
          },
      .on_round =
          [&](const Failing& best) {
            begin_evidence(best, findings.target, record.style(), bench);
          },
      .on_undecided = [&](const Outcome& outcome) { findings.why_unchecked = outcome.message; }};
  GraphEngine(checker, bench.crew->tools(), findings.target, events).reduce(start);
}

/// Where the command ran, if repro.py may hold the user's source: a graph's can be tidied from it.
fs::path folder_of_source(const Bench& bench, const Json& saved, const Findings& findings) {
  if (is_source_run(saved)) return saved.at("folder");
  const bool may_be_source = bench.origin && (!findings.failing || findings.companions.empty());
  return may_be_source ? bench.origin->folder : fs::path();
}

/// From the source, or from `saved` if that is not null, to the files in the folder.
Result run(Machine& machine, Options options, const RunFolder& folder, const Json& saved) {
  Findings findings;
  Monitor monitor(options, findings);
  Bench bench;
  const SourceContext context{machine, options, monitor, findings};
  monitor.attempt([&] {
    // A saved range must not keep a run from resuming without a network.
    if (!options.versions.empty() && (saved.is_null() || options.named.contains("versions"))) {
      require_releases(options, machine.site(), monitor);
    }
    if (is_source_run(saved)) return resume_source(context, folder, saved);
    Lineage lineage;
    if (saved.is_null()) {
      Examination(machine, options, bench, monitor, findings)
          .diagnose(Sequel::reduction, /*needs_graph=*/true);
      remember_patient(context, folder, bench);
    } else {
      lineage = confirm_saved_fault(saved, folder, options, machine, bench, monitor, findings);
    }
    if (!findings.failing && bench.origin) {
      bench.end_workers();
      reduce_source(context, folder, *bench.origin);
    }
    if (!findings.failing) return;
    if (saved.is_null()) folder.forget_checks();
    Crew& crew = *bench.crew;
    GraphChecker& checker = *bench.checker;
    RunRecord record(folder, options, adapt_timeout(options, findings, bench), lineage, crew,
                     monitor, findings);
    shrink(record, bench, monitor, findings);
    if (!has_own_oracle(options)) {
      gather_evidence(record, options.sanitize, bench, monitor, findings);
    }
    const auto of_text =
        has_own_oracle(options) ? std::nullopt : tidy_reproducer(context, folder, bench);
    announce_reproducer(monitor, folder);
    record.publish_exported();
    if (bench.compiler_oracle) record.publish_backend_files(*bench.compiler_oracle);
    if (options.explain)
      find_triggers(record.original(), options, machine, crew, checker, monitor, findings);
    if (of_text) findings.failing->symptom = *of_text;
  });

  const bool has_reproducer = !findings.reproducer.empty();
  if (has_reproducer && findings.status == "finished" && wants_ways_out(options)) {
    monitor.attempt([&] { find_ways_out(context, folder, bench); });
  }
  const bool found_nothing =
      saved.is_null() && findings.has_verdict && !findings.failing && !bench.origin;
  if (found_nothing && RunFolder::can_resume(folder.path())) {
    findings.notes.emplace_back("The folder's reproducer and reports are those of an earlier run.");
  }
  if (has_reproducer || found_nothing) publish_results(findings, folder, machine.site());
  if (findings.status == "finished") folder.keep_new_files();
  if (has_reproducer && findings.status == "finished" && !options.versions.empty()) {
    const Surroundings surroundings{folder_of_source(bench, saved, findings),
                                    argument_variables(folder.load_command())};
    monitor.attempt([&] {
      find_releases(folder.path(), surroundings, options, machine.site(), monitor, findings);
    });
    publish_results(findings, folder, machine.site());
  }
  return result_from(findings, folder.path());
}

}  // namespace

Result reduce_on(Machine& machine, const Options& given) {
  if (!fs::is_directory(given.source)) {
    const Options options = checked(given);
    const RunFolder folder(options.output);
    folder.require_not_written({options.source, options.inputs});
    return run(machine, options, folder, nullptr);
  }
  if (!RunFolder::holds_run(given.source)) {
    throw Error(given.source.string() +
                " is a folder, but not that of an earlier run. For a "
                "folder of models, use torch-reduce batch.");
  }
  RunFolder folder(given.source);
  const Json saved = folder.resume();
  try {
    return run(machine, checked(resumed_options(given, saved.at("options"), folder.path())), folder,
               saved);
  } catch (const Json::exception& problem) {
    throw Error("the saved run in " + given.source.string() + " is damaged: " + problem.what());
  }
}

Result examine_on(Machine& machine, const Options& given, bool explains) {
  Options options = checked(given);
  // A verdict takes one check at a time, and on a GPU each idle worker would cost a context.
  if (!explains) options.jobs = 1;
  options.workaround = false;
  if (fs::is_directory(options.source)) {
    throw Error(options.source.string() + " is a folder. Give the model.pt and inputs.pt in it.");
  }
  Findings findings;
  Monitor monitor(options, findings);
  Bench bench;
  monitor.attempt([&] {
    Examination(machine, options, bench, monitor, findings)
        .diagnose(Sequel::none, /*needs_graph=*/explains);
    if (explains && !findings.failing && bench.origin) {
      explain_as_source({machine, options, monitor, findings}, *bench.origin);
    }
    if (!explains || !findings.failing) return;
    find_triggers(nullptr, options, machine, *bench.crew, *bench.checker, monitor, findings);
  });
  if (!options.versions.empty()) {
    findings.notes.emplace_back("--versions needs a reproducer, so only a reduction uses it.");
  }
  return result_from(findings);
}

}  // namespace torch_reduce
