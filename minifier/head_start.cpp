#include "minifier/head_start.h"

namespace torch_reduce {
namespace {

struct Enough : std::exception {};

Symptom likeliest_symptom(const Target& target) {
  if (!target.gradients) return {.kind = Kind::value, .difference = Difference{}};
  return {.kind = Kind::gradient, .difference = Difference{.section = Section::gradients}};
}

}  // namespace

void take_head_start(const Graph& model, const GraphChecker::Pending& verdict, const Target& target,
                     GraphChecker& checker, Toolkit tools, const HeadStart& head_start) {
  // Many jobs are otherwise idle, so even a small gain is worth their checks.
  constexpr int64_t kLeastOpsWithManyJobs = 20;
  const bool has_many_jobs = checker.jobs() >= search::kLeastJobsToSpare;
  const bool is_large =
      model.op_count() >= (has_many_jobs ? kLeastOpsWithManyJobs : kLeastOpsForHeadStart);
  const bool is_sure = has_many_jobs && head_start.expected;
  if (checker.jobs() < 2 || (!is_large && !is_sure)) return;
  const Symptom guess = head_start.expected.value_or(likeliest_symptom(target));
  if (disturbs_gpu(guess)) return;
  size_t begun = 0;
  bool shows_fault = false;
  const auto end_if = [&](bool is_done) {
    if (is_done || verdict.is_ready()) throw Enough();
  };
  // If the first pass finds nothing, the model is likely sound, and later passes' checks are large.
  const GraphEngine::Events events{
      .on_pass = [&](const Pass&) { end_if(++begun > 1 && !shows_fault && is_large); },
      .on_smaller = [&](const Failing&, const Pass&) { shows_fault = true; },
      .on_round =
          [&](const Failing& best) {
            end_if(!shows_fault);
            head_start.on_likely(best);
          },
      .on_waiting = [&] { end_if(false); }};
  GraphEngine engine(checker, tools, target, events);
  engine.leave_one_job();
  try {
    engine.reduce({model, guess});
  } catch (const Enough&) {  // NOLINT(bugprone-empty-catch): it only ends the search.
  }
  // To end a check is to end its worker, which a short one is not worth.
  if (is_large && verdict.outcome.get().find(guess) == nullptr) checker.cancel_all();
}

}  // namespace torch_reduce
