#include "minifier/explain/explain.h"

#include <algorithm>

#include "minifier/explain/factors.h"
#include "support/error.h"

namespace torch_reduce {

void explain(const ExplainRequest& request, const Target& target, GraphChecker& checker,
             Toolkit tools, Explanation& explanation) {
  const Graph& graph = request.failing.test_case;
  Experiment experiment(checker, tools, target, request.failing.symptom, request.users,
                        request.on_waiting);
  const auto add = [&](std::vector<Condition> conditions) {
    std::ranges::move(conditions, std::back_inserter(explanation.conditions));
    std::ranges::stable_sort(explanation.conditions, {}, &Condition::rank);
  };
  if (request.varies_compilation) explain_stage(graph, experiment, explanation);
  auto& culprit = explanation.culprit = culprit_of_stage(explanation);
  const bool is_inductors =
      explanation.first_failing_stage == "inductor" ||
      (target.backend == "inductor" && explanation.subsystem == "decomposition");
  if (culprit && is_inductors && request.probe != nullptr && culprit->layer != Layer::cuda_graphs &&
      may_lie_in_kernel(request.failing.symptom)) {
    const Variation stage = with_backend(graph, "inductor", target);
    Experiment of_stage(checker, tools, stage.target.value(), request.failing.symptom);
    culprit = find_culprit(stage.graph.value(), *culprit, of_stage, *request.probe);
  }
  // Each variation that hangs costs the whole timeout.
  if (request.failing.symptom.kind == Kind::hang) return;
  add(explain_steps(graph, experiment));
  add(explain_sizes(graph, experiment));
  add(explain_limits(graph, experiment));
  add(explain_tensors(graph, experiment));
  add(explain_arguments(graph, experiment));
  if (request.varies_compilation) {
    add(explain_compilation(graph, request.other_device, experiment));
  }
}

void explain_ahead(ExplainRequest request, const Target& target, GraphChecker& checker,
                   Toolkit tools, const std::function<bool()>& is_enough) {
  request.on_waiting = [&] {
    if (is_enough()) throw search::Enough();
  };
  try {
    Explanation unused;
    if (!is_enough()) explain(request, target, checker, tools, unused);
  } catch (const search::Enough&) {  // NOLINT(bugprone-empty-catch): it only ends the waiting.
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): `explain` meets it again, and tells.
  }
}

}  // namespace torch_reduce
