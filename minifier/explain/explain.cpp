#include "minifier/explain/explain.h"

#include <algorithm>

#include "minifier/explain/factors.h"
#include "support/side_by_side.h"

namespace torch_reduce {
namespace {

void explain_cause(const ExplainRequest& request, const Target& target, GraphChecker& checker,
                   Experiment& experiment, Explanation& explanation) {
  const auto& [graph, symptom] = request.failing;
  if (request.varies_compilation) explain_stage(graph, experiment, explanation);
  auto& culprit = explanation.culprit = culprit_of_stage(explanation);
  const bool is_inductors =
      explanation.first_failing_stage == "inductor" ||
      (target.backend == "inductor" && explanation.subsystem == "decomposition");
  if (culprit && is_inductors && request.probe != nullptr && culprit->layer != Layer::cuda_graphs &&
      may_lie_in_kernel(symptom)) {
    const Variation stage = with_backend(graph, "inductor", target);
    Experiment of_stage(checker, experiment.tools(), stage.target.value(), symptom);
    culprit = find_culprit(stage.graph.value(), *culprit, of_stage, *request.probe);
  }
}

}  // namespace

void explain(const ExplainRequest& request, const Target& target, GraphChecker& checker,
             Toolkit tools, Explanation& explanation) {
  using Factor = std::function<std::vector<Condition>(const Graph&, Experiment&)>;
  const auto& [graph, symptom] = request.failing;
  Experiment experiment(checker, tools, target, symptom, request.users);
  std::vector<Factor> factors = {explain_steps, explain_sizes, explain_limits, explain_tensors,
                                 explain_arguments};
  if (request.varies_compilation) {
    factors.emplace_back([&](const Graph& varied, Experiment& own) {
      return explain_compilation(varied, request.other_device, own);
    });
  }
  // Each variation that hangs costs the whole timeout.
  if (symptom.kind == Kind::hang) factors.clear();

  std::mutex mutex;
  std::vector<std::vector<Condition>> found(factors.size());
  side_by_side(factors.size() + 1, checker.jobs(), [&](size_t task) {
    if (task == 0) {
      explain_cause(request, target, checker, experiment, explanation);
      const std::scoped_lock lock(mutex);
      return request.on_cause(explanation);
    }
    auto conditions = factors[task - 1](graph, experiment);
    const std::scoped_lock lock(mutex);
    found[task - 1] = std::move(conditions);
    // In the order of the factors, whichever has ended first.
    explanation.conditions.clear();
    for (const auto& each : found)
      std::ranges::copy(each, std::back_inserter(explanation.conditions));
    std::ranges::stable_sort(explanation.conditions, {}, &Condition::rank);
  });
}

}  // namespace torch_reduce
