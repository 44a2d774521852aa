#include "api/evidence.h"

#include <fmt/format.h>

#include <future>

#include "api/verification.h"
#include "support/error.h"

namespace torch_reduce {
namespace {

constexpr int kMostStepsBack = 4;
constexpr int kRunsForRate = 200;

std::string collect_environment(Workbench& bench) {
  const auto reply =
      bench.start_python_worker()->ask({{"task", "environment"}}, Seconds(120), bench.stop());
  return reply.end == Reply::End::answered ? reply.message.value("text", "") : "";
}

/// One more check, for the generated code and a better estimate of a failure rate.
void gather_details(Session& session, Failing& best) {
  if (!best.symptom.difference) return;
  Target target = target_for(best.symptom, session.findings().target);
  target.figures = target.details = true;
  if (best.symptom.kind == Kind::nondeterministic) {
    target.most_runs = std::max(target.most_runs, kRunsForRate);
  }
  const Outcome outcome = session.checker().check(best.program, target);
  if (const auto* symptom = outcome.find(best.symptom)) best.symptom = *symptom;
  session.findings().kernel = outcome.kernel;
  session.findings().dynamo_says_same = outcome.dynamo_says_same;
}

/// A fault can depend on the state of a worker. When in doubt, the larger program is kept.
void verify_or_step_back(Session& session, RunRecord& record) {
  session.announce("verifying");
  Findings& findings = session.findings();
  size_t index = record.history().size() - 1;
  for (int step = 0; step <= kMostStepsBack; ++step) {
    if (const auto style = verify(record.history()[index], record.style(), session.bench())) {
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
  findings.notes.emplace_back("repro.py failed in the workers, but not in a fresh process.");
}

/// Looks for the fault among the calls that autograd makes, as a program of their own.
void reduce_backward(Session& session, RunRecord& record) {
  session.announce("backward");
  Workbench& bench = session.bench();
  Findings& findings = session.findings();
  const Failing& forward = record.history().back();
  Target target = findings.target;
  target.gradients = false;
  Program backward;
  try {
    backward = bench.native().backward_of(forward.program);
  } catch (const Error& problem) {
    findings.notes.push_back(fmt::format("No repro_backward.py: {}.", problem.what()));
    return;
  }
  if (backward.op_count() == 0) return;
  const Outcome outcome = session.checker().check(backward, target);
  const Symptom* symptom =
      outcome.find({.kind = Kind::value, .is_rounding = forward.symptom.is_rounding});
  if (symptom == nullptr) return;
  const Failing reduced =
      Engine(session.checker(), bench.tools(), target).reduce({backward, *symptom});
  ReproducerStyle style = record.style();
  style.data = "data_backward.pt";
  if (const auto verified = verify(reduced, style, bench)) {
    record.folder().publish([&](const fs::path& staging) {
      findings.backward_reproducer =
          bench.write_reproducer_files(reduced, *verified, staging / "repro_backward.py");
    });
  }
}

void run_sanitizer(Session& session, const fs::path& reproducer) {
  const auto& tool = session.bench().options().sanitize;
  if (tool.empty()) return;
  session.announce("sanitizing");
  Findings& findings = session.findings();
  try {
    findings.sanitizer_findings = sanitize(reproducer, tool, session.bench());
    findings.sanitizer = tool;
  } catch (const Error& problem) {
    findings.notes.emplace_back(problem.what());
  }
}

}  // namespace

void gather_evidence(Session& session, RunRecord& record) {
  auto environment = std::async(std::launch::async, collect_environment, std::ref(session.bench()));
  gather_details(session, record.history().back());
  verify_or_step_back(session, record);
  session.findings().environment = environment.get();
  if (record.history().back().symptom.kind == Kind::gradient) reduce_backward(session, record);
  run_sanitizer(session, record.folder().path() / "repro.py");
  record.write_results();
}

}  // namespace torch_reduce
