#include "api/resumption.h"

#include "api/options.h"
#include "graph/serialise.h"
#include "oracles/backend.h"
#include "oracles/serialise.h"

namespace torch_reduce {

Lineage confirm_saved_fault(const Json& saved, const RunFolder& folder, const Options& options,
                            Machine& machine, Bench& bench, Monitor& monitor, Findings& findings) {
  findings = {.source = saved.at("source"),
              .target = target_of(options),
              .device = options.device,
              .before = {saved.at("before").at(0), saved.at("before").at(1)},
              .compared = saved.value("compared", Compared{}),
              .location = saved.value("location", Json()).get<std::optional<Place>>(),
              .notes = saved.at("notes")};
  const Json earlier = folder.load_result();
  findings.earlier_excerpt = saved_excerpt(earlier);
  monitor.add_cost(saved.at("checks"), Seconds(saved.at("seconds").get<double>()));
  monitor.announce("confirming the fault");
  const bool of_program = !folder.load_command().empty();
  Crew& crew = bench.crew.emplace(machine, options, of_program, monitor.stop());
  folder.restore_tensors(crew.site().store());
  const auto restored = [&](const Json& json) {
    Program program = parse_program(to_text(json));
    const bool has_backend_file = !Backend::named(options.backend).companion.empty();
    if (of_program && (has_backend_file || !program.definitions.empty())) {
      // The workers would run the user's own code, so this throws where they cannot be isolated.
      std::ignore = crew.isolation_for_edits();
    }
    auto evaluation = crew.eager().evaluate(program, {});
    if (const auto& failure = evaluation.failure) {
      throw Error("the program saved in " + folder.path().string() +
                  " does not run here: " + failure->message);
    }
    program.types = std::move(evaluation.types);
    return program;
  };
  const Failing best{restored(saved.at("program")), saved.at("symptom")};
  Lineage lineage{.changed_tensors = saved.at("changed_tensors")};
  if (!saved.at("original").is_null()) lineage.original = restored(saved["original"]);

  findings.pytorch = start_checking(bench, best.program, options, machine, monitor);
  findings.outcome = bench.checker->check(best.program, target_for(best.symptom, findings.target));
  const Outcome& outcome = findings.outcome;
  if (outcome.find(best.symptom) != nullptr) {
    findings.failing = best;
    restore_ways_out(earlier, findings);
    // Only now, so that the fault is never confirmed from memory.
    folder.replay_checks([&](auto& key, auto& known) { bench.checker->remember(key, known); });
  } else if (outcome.verdict == Verdict::mismatch) {
    throw Error("the saved program now fails in another way (" + outcome.symptoms[0].message +
                "). Start again from the model.");
  } else if (outcome.verdict == Verdict::match || outcome.verdict == Verdict::noise) {
    findings.outcome.message = "the fault is gone: the saved program no longer shows it";
    findings.compared = {1, 1, 1, options.grad ? 1 : 0};
    findings.notes = {"Only the reduced program was checked. The folder stays as it was."};
  } else {
    throw Error("cannot confirm the saved fault: " + outcome.message);
  }
  findings.has_verdict = true;
  return lineage;
}

}  // namespace torch_reduce
