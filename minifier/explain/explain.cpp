#include "minifier/explain/explain.h"

#include <algorithm>

#include "minifier/explain/factors.h"

namespace torch_reduce {

void explain(const ExplainRequest& request, const Target& target, GraphChecker& checker,
             Toolkit tools, Explanation& explanation) {
  const Graph& graph = request.failing.test_case;
  Experiment experiment(checker, tools, target, request.failing.symptom);
  const auto add = [&](std::vector<Condition> conditions) {
    std::ranges::move(conditions, std::back_inserter(explanation.conditions));
  };
  if (request.varies_compilation) explain_stage(graph, experiment, explanation);
  // Each variation that hangs costs the whole timeout.
  if (request.failing.symptom.kind == Kind::hang) return;
  add(explain_steps(graph, experiment));
  add(explain_sizes(graph, "", experiment));
  add(explain_tensors(graph, experiment));
  add(explain_arguments(graph, experiment));
  if (request.varies_compilation) {
    add(explain_compilation(graph, request.other_device, experiment));
  }
  // Varied one at a time, related sizes would each get a false rule. So would those of
  // inputs that the fault turned out not to need.
  if (request.original != nullptr && !graph.bases.empty() &&
      std::ranges::none_of(explanation.conditions, &Condition::is_relation)) {
    add(explain_sizes(*request.original, "at the original sizes", experiment));
  }
}

}  // namespace torch_reduce
