#include "driver/evidence.h"

#include <fmt/format.h>

#include "minifier/explain/experiment.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr int kChecksForRate = 10;
constexpr Seconds kLongestSanitizerRun{1800};
constexpr size_t kMostSanitizerLines = 60;

/// A crash or an exception ends its check, so the rate of one that comes and goes takes several.
Symptom with_failures_counted(Failing best, const Target& often, GraphChecker& checker) {
  std::vector<GraphChecker::Pending> checks;
  for (int i = 0; i < kChecksForRate; ++i) {
    search::Check check = checker.check_of(best.test_case, often);
    check.identity += fmt::format("again {}", i);
    checks.push_back(checker.start(std::move(check)));
  }
  for (const auto& check : checks) {
    const Outcome& outcome = check.outcome.get();
    if (const Symptom* symptom = outcome.find(best.symptom)) {
      best.symptom.runs += symptom->runs;
      ++best.symptom.failing_runs;
    } else if (outcome.verdict == Verdict::match || outcome.verdict == Verdict::noise) {
      best.symptom.runs += often.least_runs;
    }
  }
  return best.symptom;
}

}  // namespace

Measured measure(const Failing& best, const Symptom& rarest, const Target& target,
                 GraphChecker& checker) {
  if ((rarest.kind == Kind::crash || rarest.kind == Kind::exception) && rarest.runs > 1) {
    return {with_failures_counted(best, target_for(rarest, target), checker)};
  }
  if (!best.symptom.difference) return {best.symptom};
  const Outcome outcome = checker.check(best.test_case, target_for_details(best.symptom, target));
  const Symptom* symptom = outcome.find(best.symptom);
  if (symptom == nullptr && best.symptom.kind != Kind::metadata) {
    // The few runs of the search can all lose a race in the same way.
    symptom =
        outcome.find({.kind = Kind::nondeterministic, .is_rounding = best.symptom.is_rounding});
  }
  return {symptom != nullptr ? *symptom : best.symptom, outcome.kernel, outcome.dynamo_says_same};
}

std::string reduce_backward(const Failing& forward, Target target, ReproducerStyle style,
                            GraphSession& session, const RunFolder& folder) {
  // What is wrong then lies in how the compiler treats a definition, or the calls before.
  if (forward.test_case.has_kept_calls() || forward.test_case.steps.exist()) return "";
  WorkerSet& workers = session.workers();
  target.gradients = false;
  const Graph backward = workers.eager().backward_of(forward.test_case);
  if (backward.op_count() == 0) return "";
  const Outcome outcome = session.checker().check(backward, target);
  const Symptom* symptom =
      outcome.find({.kind = Kind::value, .is_rounding = forward.symptom.is_rounding});
  if (symptom == nullptr) return "";
  const Failing reduced =
      GraphEngine(session.checker(), workers.tools(), target).reduce({backward, *symptom});
  std::string text;
  for (const bool dirties_memory : memory_to_try(reduced.symptom)) {
    style.dirties_memory = dirties_memory;
    if (session.begin_run(reduced, target, style)
            .get()
            .find(reduced.symptom, Precision::by_ending) == nullptr)
      continue;
    style.data = "data_backward.pt";
    folder.publish([&](const fs::path& staging) {
      text = write_reproducer_files(reduced, target, style, staging / "repro_backward.py", workers);
    });
    break;
  }
  return text;
}

std::string sanitize(const fs::path& reproducer, const std::string& tool, WorkerSet& workers) {
  Command command{{"compute-sanitizer", "--tool", tool, "--print-limit", "5", "--show-backtrace",
                   "device", workers.server().python(), reproducer},
                  workers.server().greeting(workers.stop()).environment};
  // Inside one of the caching allocator's large blocks, no access is out of bounds.
  command.environment["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1";
  const auto run = workers.isolation_for_edits().run(command, kLongestSanitizerRun, workers.stop());
  auto lines = split(run.output, '\n');
  std::erase_if(lines, [](const std::string& line) { return !line.starts_with("========="); });
  if (lines.empty()) {
    throw Error("compute-sanitizer, which comes with the CUDA Toolkit, did not run: " +
                last_lines(run.output, 1));
  }
  if (lines.size() > kMostSanitizerLines) {
    lines.erase(lines.begin() + kMostSanitizerLines, lines.end() - 1);
  }
  return join(lines, "\n");
}

Condition compare_versions(const RunContext& context, const Failing& failing, const Target& target,
                           WorkerSet& workers) {
  const Options& options = context.options;
  std::vector<Trial> trials = {{"PyTorch " + workers.pytorch(), Trial::Result::fails}};
  for (auto python = options.pythons.begin() + 1; python != options.pythons.end(); ++python) {
    ForkServer& server = context.servers.server(*python, "");
    const auto version = "PyTorch " + server.greeting(workers.stop()).version;
    CompilerOracle oracle(context.workspace(), server, options.setup, workers.isolation());
    GraphChecker checker(oracle, context.workspace().store(), 1, workers.stop());
    Experiment experiment(checker, workers.tools(), target, failing.symptom);
    trials.push_back(experiment.run({{version, failing.test_case}})[0]);
    context.monitor.add_cost(1);
  }
  auto text = "fails on " + in_words(changes_with(trials, Trial::Result::fails));
  for (const auto& [result, remark] : {std::pair{Trial::Result::passes, "is fine"},
                                       {Trial::Result::other_fault, "fails in another way"},
                                       {Trial::Result::invalid, "could not be checked"}}) {
    for (const auto& version : changes_with(trials, result)) {
      text += fmt::format("; {} {}", version, remark);
    }
  }
  return {"version", "the version", text, true, trials};
}

}  // namespace torch_reduce
