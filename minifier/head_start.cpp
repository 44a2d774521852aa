#include "minifier/head_start.h"

namespace torch_reduce {
namespace {

Symptom likeliest_symptom(const Target& target) {
  if (!target.gradients) return {.kind = Kind::value, .difference = Difference{}};
  return {.kind = Kind::gradient, .difference = Difference{.section = Section::gradients}};
}

}  // namespace

void take_head_start(const Graph& model, const GraphChecker::Pending& verdict, const Target& target,
                     GraphChecker& checker, Toolkit tools, const OnLikelyResult& on_likely) {
  // Many jobs are otherwise idle, so even a small gain is worth their checks.
  constexpr int64_t kLeastOpsWithManyJobs = 20;
  const int64_t least_ops =
      checker.jobs() >= search::kLeastJobsToSpare ? kLeastOpsWithManyJobs : kLeastOpsForHeadStart;
  if (checker.jobs() < 2 || model.op_count() < least_ops) return;
  const Symptom guess = likeliest_symptom(target);
  size_t begun = 0;
  bool shows_fault = false;
  const auto end_if = [&](bool is_done) {
    if (is_done || verdict.is_ready()) throw search::Enough();
  };
  // If the first pass finds nothing, the model is likely sound, and later passes' checks are large.
  const GraphEngine::Events events{
      .on_pass = [&](const Pass&) { end_if(++begun > 1 && !shows_fault); },
      .on_smaller = [&](const Failing&, const Pass&) { shows_fault = true; },
      .on_round = on_likely,
      .on_waiting = [&] { end_if(false); }};
  GraphEngine engine(checker, tools, target, events);
  engine.leave_one_job();
  try {
    engine.reduce({model, guess});
  } catch (const search::Enough&) {  // NOLINT(bugprone-empty-catch): it only ends the search.
  }
  if (verdict.outcome.get().find(guess) == nullptr) checker.cancel_all();
}

}  // namespace torch_reduce
