#include "api/reduction.h"

#include "api/evidence.h"
#include "api/options.h"
#include "support/error.h"
#include "support/json.h"

namespace torch_reduce {
namespace {

constexpr double kLeastAdaptiveTimeout = 120;

/// Makes a failing model the first result.
void begin(Session& session, RunRecord& record) {
  Workbench& bench = session.bench();
  const Options& options = bench.options();
  const Findings& findings = session.findings();
  if (!findings.failing && bench.has_own_oracle()) {
    throw Error(
        "the test does not accept the original model. It must exit 0, or return true, "
        "while the fault is there.");
  }
  record.folder().clear({options.source, options.inputs});
  if (!findings.failing) return;
  if (!options.timeout && findings.failing->symptom.kind != Kind::hang) {
    // A part of the model that takes far longer than the whole is stuck.
    const double limit = std::max(kLeastAdaptiveTimeout, 5 * findings.outcome.seconds);
    bench.compiler_oracle().set_timeout(Seconds(limit));
  }
  record.accept(*findings.failing, false);
}

void shrink(Session& session, RunRecord& record) {
  session.set_journal(
      [&folder = record.folder()](auto& key, auto& outcome) { folder.log_check(key, outcome); });
  session.announce("reducing");
  const EngineEvents events{
      .on_pass = [&](const Pass& pass) { session.announce(std::string(pass.name), false); },
      .on_smaller =
          [&](const Failing& failing, const Pass& pass) {
            record.accept(failing, pass.changes_tensors);
            session.announce(std::string(pass.name));
          }};
  Engine(session.checker(), session.bench().tools(), session.findings().target, events)
      .reduce(record.history().back());
}

/// From the source, or from `saved` if that is not null, to the files in the folder.
Result run(Machine& machine, const Options& options, const RunFolder& folder, const Json& saved) {
  Session session(machine, options);
  std::optional<RunRecord> record;
  session.attempt([&] {
    if (saved.is_null()) session.diagnose(Sequel::reduction, /*needs_graph=*/true);
    record.emplace(session, folder);
    saved.is_null() ? begin(session, *record) : record->restore(saved);
    if (!record->has_reproducer()) return;
    shrink(session, *record);
    if (!session.bench().has_own_oracle()) gather_evidence(session, *record);
    if (options.explain) session.explain(record->original());
  });
  const bool has_reproducer = record && record->has_reproducer();
  if (record && session.has_verdict() && (has_reproducer || !session.findings().failing)) {
    record->write_results();
  }
  Result result = session.result();
  if (has_reproducer) result.reproducer = folder.path() / "repro.py";
  return result;
}

}  // namespace

Result reduce_on(Machine& machine, const Options& given) {
  const Options options = checked(given);
  if (!fs::is_directory(options.source)) {
    const RunFolder folder(options.output);
    return run(machine, options, folder, nullptr);
  }
  if (!RunFolder::holds_run(options.source)) {
    throw Error(options.source.string() +
                " is a folder, but not that of an earlier run. For a "
                "folder of models, use torch-reduce batch.");
  }
  const RunFolder folder(options.source);
  const Json saved = folder.load_state();
  try {
    const Options resumed = resumed_options(options, saved.at("options"), folder.path());
    return run(machine, checked(resumed), folder, saved);
  } catch (const Json::exception& problem) {
    throw Error("the saved run in " + options.source.string() + " is damaged: " + problem.what());
  }
}

}  // namespace torch_reduce
