#include "minifier/engine.h"

#include <algorithm>
#include <deque>

#include "minifier/editing/rewrite.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// A check of more ops is ended when it is no longer needed. A smaller one soon finishes, and its
/// worker stays warm.
constexpr int64_t kOpsWorthCancelling = 40;
constexpr std::chrono::milliseconds kWaitingStep{20};

bool is_finite(const Symptom& symptom) {
  const auto& difference = symptom.difference;
  const auto both = difference ? difference->expected + difference->actual : "";
  return !contains(both, "nan") && !contains(both, "inf");
}

bool has_empty_tensor(const Program& program) {
  return std::ranges::any_of(program.types,
                             [](auto& entry) { return entry.second.elements() == 0; });
}

/// A fault that shows too seldom makes a poor reproducer, and every later check slow.
bool shows_often_enough(const Symptom& found, const Symptom& wanted) {
  const auto rate = [](const Symptom& symptom) {
    return double(symptom.failing_runs) / symptom.runs;
  };
  return found.kind != Kind::nondeterministic || rate(found) >= std::min(rate(wanted) / 8, 0.1);
}

}  // namespace

struct Engine::Attempt {
  std::string label;
  std::optional<Program> candidate;  // Nothing if it is not worth a check.
  Checker::Pending pending;
};

Target target_for(const Symptom& symptom, Target target) {
  // More than a reproducer needs, since a miss here sends the search astray.
  constexpr int kMostSpareRuns = 100;
  const int needed = runs_to_show(symptom);
  target.least_runs = target.most_runs =
      needed == 1 ? Target{}.least_runs : needed + std::min(needed, kMostSpareRuns);
  target.fresh_worker = symptom.kind == Kind::crash;
  return target;
}

Engine::Engine(Checker& checker, Toolkit tools, Target target, EngineEvents events)
    : checker_(checker), tools_(tools), target_(std::move(target)), events_(std::move(events)) {}

Failing Engine::reduce(Failing start, std::span<const Pass> passes) {
  wanted_ = start.symptom;
  target_ = target_for(wanted_, target_);
  best_ = std::move(start);
  // It ends once every pass has had the same program and done nothing with it.
  for (size_t next = 0, idle = 0; idle < passes.size(); next = (next + 1) % passes.size()) {
    if (events_.on_pass) events_.on_pass(passes[next]);
    idle = sweep(passes[next]) ? 0 : idle + 1;
  }
  return best_;
}

bool Engine::sweep(const Pass& pass) {
  std::set<std::string> refused;
  bool improved = false;
  while (auto smaller = first_success(pass, refused)) {
    best_ = std::move(*smaller);
    improved = true;
    if (events_.on_smaller) events_.on_smaller(best_, pass);
  }
  return improved;
}

Engine::Attempt Engine::begin(const Edit& edit, const ProgramSize& limit) {
  checker_.throw_if_stopped();
  auto candidate = edit.apply();
  if (candidate) candidate = validated(std::move(*candidate), tools_.evaluator);
  // Empty tensors have faults of their own.
  if (!candidate || size_of(*candidate, tools_.store) >= limit ||
      (has_empty_tensor(*candidate) && !has_empty_tensor(best_.program))) {
    return {edit.label};
  }
  auto pending = checker_.start(*candidate, target_);
  return {edit.label, std::move(candidate), std::move(pending)};
}

std::optional<Symptom> Engine::conclude(const Attempt& attempt, const Pass& pass) {
  if (!attempt.candidate) return std::nullopt;
  while (events_.on_waiting && !attempt.pending.is_ready(kWaitingStep)) events_.on_waiting();
  const Symptom* found = attempt.pending.outcome.get().find(wanted_);
  if (found == nullptr || !shows_often_enough(*found, wanted_)) return std::nullopt;
  // Other inputs can reach a corner, such as a division by zero, where another fault waits.
  if (pass.changes_tensors && found->kind != Kind::nondeterministic &&
      is_finite(*found) != is_finite(best_.symptom)) {
    return std::nullopt;
  }
  return *found;
}

std::optional<Failing> Engine::first_success(const Pass& pass, std::set<std::string>& refused) {
  const Situation situation{best_.program, best_.symptom, tools_, refused};
  const Edits edits = pass.list_edits(situation);
  const ProgramSize limit = size_of(best_.program, tools_.store);
  std::deque<Attempt> attempts;
  const auto is_running = [](const Attempt& attempt) {
    return attempt.candidate && !attempt.pending.is_ready();
  };
  for (auto next = edits.begin(); next != edits.end() || !attempts.empty();) {
    const bool has_answer = !attempts.empty() && !is_running(attempts.front());
    if (next != edits.end() && !has_answer &&
        std::ranges::count_if(attempts, is_running) < checker_.jobs()) {
      if (!refused.contains(next->label)) attempts.push_back(begin(*next, limit));
      ++next;
      continue;
    }
    Attempt& first = attempts.front();
    if (auto symptom = conclude(first, pass); symptom && first.candidate) {
      for (const Attempt& lost : attempts) {
        if (lost.candidate && lost.candidate->op_count() > kOpsWorthCancelling) {
          checker_.cancel(lost.pending);
        }
      }
      return Failing{std::move(*first.candidate), std::move(*symptom)};
    }
    refused.insert(first.label);
    attempts.pop_front();
  }
  return std::nullopt;
}

}  // namespace torch_reduce
