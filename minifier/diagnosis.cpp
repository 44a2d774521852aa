#include "minifier/diagnosis.h"

#include <algorithm>

#include "minifier/editing/rewrite.h"
#include "minifier/editing/selection.h"
#include "oracles/backend.h"
#include "support/error.h"

namespace torch_reduce {
namespace {

// Enough to notice a fault that shows in one run of fifty, where runs are quick.
constexpr int kLeastFirstRuns = 5;
constexpr int kMostFirstRuns = 300;
// Judging takes up to 64 bytes for each.
constexpr int64_t kMostExposedElements = 1 << 26;

/// Inference first: it is the likelier, and the quicker to compile.
std::vector<Graph> forms_of(const Graph& model, const Target& target, Evaluator& evaluator) {
  if (target.gradients || model.differentiable.empty()) return {model};
  Graph inference = model;
  inference.differentiable.clear();
  std::vector forms = {evaluator.typed(inference).value_or(model)};
  if (!Backend::named(target.backend).only_values) forms.push_back(model);
  return forms;
}

/// Only a wrong number can hide in noise. Anything else would be a fault of the part alone.
Diagnosis wrong_number_in(std::optional<Graph> part, Target target, GraphChecker& checker,
                          Toolkit tools) {
  if (part) part = validated(std::move(*part), tools.evaluator);
  if (!part) return {{.verdict = Verdict::invalid}};
  target.figures = false;
  Outcome outcome = checker.check(*part, target);
  std::erase_if(outcome.symptoms, [](const Symptom& symptom) {
    return symptom.kind == Kind::metadata || !symptom.difference;
  });
  if (outcome.symptoms.empty()) return {outcome};
  return {outcome, Failing{*part, outcome.symptoms[0]}};
}

std::optional<Diagnosis> fault_behind_noise(const Graph& model, const Target& target,
                                            GraphChecker& checker, Toolkit tools, Outcome& noise) {
  if (model.op_count() < 2) return std::nullopt;
  std::vector<std::function<std::optional<Graph>()>> parts = {
      [&] { return isolate(model, first_of_each_kind(model), tools); }};
  for (const Selection& segment : segments(model, kMostExposedElements)) {
    parts.emplace_back([&, segment] { return keep_only(model, segment, Results::all, tools); });
  }
  parts.emplace_back([&] { return with_reductions_exposed(model); });
  for (const auto& make_part : parts) {
    Diagnosis found = wrong_number_in(make_part(), target, checker, tools);
    if (found.failing) return found;
    if (!found.outcome.is_decided()) {
      noise.message +=
          "; a search for a fault behind it could not be made: " + found.outcome.message;
      break;
    }
  }
  return std::nullopt;
}

Target for_verdict(Target target) {
  target.least_runs = kLeastFirstRuns;
  target.most_runs = kMostFirstRuns;
  target.figures = true;
  return target;
}

}  // namespace

Diagnosis diagnose_distinct_calls(const Graph& model, const Target& target, GraphChecker& checker,
                                  Toolkit tools) {
  return wrong_number_in(isolate(model, first_of_each_kind(model), tools), for_verdict(target),
                         checker, tools);
}

Diagnosis diagnose(const Graph& model, GradMode grad_mode, Target target, GraphChecker& checker,
                   Toolkit tools, const std::optional<HeadStart>& head_start) {
  const Target for_reduction = target;
  target = for_verdict(target);
  const auto forms =
      grad_mode == GradMode::known ? std::vector{model} : forms_of(model, target, tools.evaluator);
  std::optional<Outcome> first;
  for (const Graph& form : forms) {
    const auto verdict = checker.start(form, target);
    if (head_start && !first) {
      take_head_start(form, verdict, for_reduction, checker, tools, *head_start);
    }
    const Outcome outcome = verdict.outcome.get();
    if (outcome.verdict == Verdict::mismatch) return {outcome, Failing{form, outcome.symptoms[0]}};
    if (!outcome.is_decided() || (outcome.verdict == Verdict::invalid && !first)) {
      throw Error("cannot check the model: " + outcome.message);
    }
    if (!first) first = outcome;
  }
  Outcome outcome = first.value_or(Outcome{});
  target.figures = false;
  if (outcome.verdict == Verdict::noise && outcome.is_loud) {
    if (auto hidden = fault_behind_noise(forms[0], target, checker, tools, outcome)) return *hidden;
  }
  if (model.is_random()) {
    target.align_random = false;
    target.most_runs = target.least_runs;
    if (checker.check(forms[0], target).verdict == Verdict::mismatch) {
      outcome.verdict = Verdict::noise;
      outcome.message =
          "compiled code draws from another random stream, by design; with the streams aligned, "
          "the results agree";
    }
  }
  return {outcome, std::nullopt};
}

}  // namespace torch_reduce
