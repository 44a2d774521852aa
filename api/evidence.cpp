#include "api/evidence.h"

#include <fmt/format.h>

#include <future>

#include "api/verification.h"
#include "graph/footprint.h"
#include "support/error.h"

namespace torch_reduce {
namespace {

constexpr int kMostStepsBack = 4;
constexpr int kRunsForRate = 200;
constexpr int kRunsForSteadyFault = 20;
constexpr int kChecksForRate = 10;

std::string collect_environment(Crew& crew) {
  const auto reply =
      crew.start_python_worker()->ask({{"task", "environment"}}, Seconds(120), crew.stop());
  return reply.end == Reply::End::answered ? reply.message.value("text", "") : "";
}

void begin_environment(Bench& bench) {
  if (bench.environment.valid()) return;
  bench.environment = std::async(std::launch::async, collect_environment, std::ref(*bench.crew));
}

Target target_for_details(const Symptom& symptom, const Target& of_search) {
  Target target = target_for(symptom, of_search);
  target.figures = target.details = true;
  const bool is_race = symptom.kind == Kind::nondeterministic;
  target.most_runs = std::max(target.most_runs, is_race ? kRunsForRate : kRunsForSteadyFault);
  return target;
}

/// One more check, for the generated code and a better estimate of a failure rate.
void gather_details(Failing& best, GraphChecker& checker, Findings& findings) {
  if (!best.symptom.difference) return;
  const Outcome outcome =
      checker.check(best.program, target_for_details(best.symptom, findings.target));
  const Symptom* symptom = outcome.find(best.symptom);
  if (symptom == nullptr && best.symptom.kind != Kind::metadata) {
    // The few runs of the search can all lose a race in the same way.
    symptom =
        outcome.find({.kind = Kind::nondeterministic, .is_rounding = best.symptom.is_rounding});
  }
  if (symptom != nullptr) best.symptom = *symptom;
  findings.kernel = outcome.kernel;
  findings.dynamo_says_same = outcome.dynamo_says_same;
}

/// A crash or an exception ends its check, so the rate of one that comes and goes takes several.
void count_failures(std::vector<Failing>& history, GraphChecker& checker, const Target& target) {
  const Symptom rarest = std::ranges::min(history, {}, [](const Failing& failing) {
                           return failing.symptom.rate();
                         }).symptom;
  const bool ends_check = rarest.kind == Kind::crash || rarest.kind == Kind::exception;
  if (!ends_check || rarest.runs == 1) return;
  Failing& best = history.back();
  const Target often = target_for(rarest, target);
  std::vector<GraphChecker::Pending> checks;
  for (int i = 0; i < kChecksForRate; ++i) {
    search::Check check = checker.check_of(best.program, often);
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
}

/// A fault can depend on the state of a worker. When in doubt, the larger program is kept.
void verify_or_step_back(RunRecord& record, Verifier& verifier, Crew& crew,
                         Findings& findings) try {
  size_t index = record.history().size() - 1;
  for (int step = 0; step <= kMostStepsBack; ++step) {
    if (const auto style =
            verifier.verify(record.history()[index], findings.target, record.style(), crew)) {
      if (step > 0) {
        findings.notes.emplace_back(
            "A smaller program failed in a worker but not in a fresh process, so this one is "
            "kept.");
        findings.kernel.clear();
      }
      findings.verified = true;
      record.settle_on(index, *style);
      return;
    }
    if (index == 0) break;
    index -= std::min(index, size_t{1} << step);
  }
  findings.verified = false;
  findings.notes.push_back("repro.py failed in the workers, but not in a fresh process" +
                           advice_on(verifier.refusals()) + ".");
} catch (const Error& problem) {
  if (problem.cause() != Cause::cannot_isolate) throw;
  findings.notes.push_back(
      fmt::format("repro.py was not tried in a fresh process: {}.", problem.what()));
  record.settle_on(record.history().size() - 1, record.style());
}

/// Looks for the fault among the calls that autograd makes, as a program of their own.
void reduce_backward(RunRecord& record, Crew& crew, GraphChecker& checker, Findings& findings) {
  const Failing& forward = record.history().back();
  // What is wrong then lies in how the compiler treats a definition, or the calls before.
  if (forward.program.has_kept_calls() || forward.program.steps.exist()) return;
  Target target = findings.target;
  target.gradients = false;
  Program backward;
  try {
    backward = crew.eager().backward_of(forward.program);
  } catch (const Error& problem) {
    findings.notes.push_back(fmt::format("No repro_backward.py: {}.", problem.what()));
    return;
  }
  if (backward.op_count() == 0) return;
  const Outcome outcome = checker.check(backward, target);
  const Symptom* symptom =
      outcome.find({.kind = Kind::value, .is_rounding = forward.symptom.is_rounding});
  if (symptom == nullptr) return;
  const Failing reduced = GraphEngine(checker, crew.tools(), target).reduce({backward, *symptom});
  ReproducerStyle style = record.style();
  style.data = "data_backward.pt";
  if (const auto verified = Verifier().verify(reduced, target, style, crew)) {
    record.folder().publish([&](const fs::path& staging) {
      findings.backward_reproducer =
          write_reproducer_files(reduced, target, *verified, staging / "repro_backward.py", crew);
    });
  }
}

}  // namespace

void begin_evidence(const Failing& likely, const Target& target, const ReproducerStyle& style,
                    Bench& bench) {
  const Symptom& symptom = likely.symptom;
  // A race or a hang may go another way while other checks run.
  const bool is_steady = runs_to_show(symptom) == 1 && symptom.kind != Kind::hang;
  if (!bench.compiler_oracle || bench.checker->jobs() < 2 || !is_steady ||
      is_heavy(likely.program) || !bench.crew->site().obstacle_to_isolation().empty()) {
    return;
  }
  begin_environment(bench);
  bench.verifier.begin(likely, target, style, *bench.crew);
  if (symptom.difference) bench.checker->start(likely.program, target_for_details(symptom, target));
}

void gather_evidence(RunRecord& record, const std::string& sanitizer, Bench& bench,
                     Monitor& monitor, Findings& findings) {
  Crew& crew = *bench.crew;
  GraphChecker& checker = *bench.checker;
  begin_environment(bench);
  gather_details(record.history().back(), checker, findings);
  count_failures(record.history(), checker, findings.target);
  monitor.announce("verifying");
  verify_or_step_back(record, bench.verifier, crew, findings);
  findings.environment = bench.environment.get();
  if (findings.verified.has_value() && record.history().back().symptom.kind == Kind::gradient) {
    monitor.announce("backward");
    reduce_backward(record, crew, checker, findings);
  }
  if (!sanitizer.empty()) {
    monitor.announce("sanitizing");
    try {
      findings.sanitizer_findings = sanitize(record.folder().path() / "repro.py", sanitizer, crew);
      findings.sanitizer = sanitizer;
    } catch (const Error& problem) {
      findings.notes.emplace_back(problem.what());
    }
  }
  publish_results(findings, record.folder(), crew.site());
}

}  // namespace torch_reduce
