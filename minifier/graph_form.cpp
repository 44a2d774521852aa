#include "minifier/graph_form.h"

#include "graph/footprint.h"
#include "graph/python/printer.h"
#include "minifier/editing/rewrite.h"
#include "oracles/backend.h"
#include "oracles/serialise.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {

Target target_for(const Symptom& symptom, Target target) {
  // More than a reproducer needs, since a miss here sends the search astray.
  constexpr int kMostSpareRuns = 100;
  constexpr int kMostRunsToPass = 300;
  int needed = runs_to_show(symptom);
  if (symptom.kind == Kind::nondeterministic && symptom.failing_runs < symptom.runs) {
    // A race that is nearly always lost, and in the same way, shows only by a run that wins it.
    Symptom winning = symptom;
    winning.failing_runs = symptom.runs - symptom.failing_runs;
    needed = std::max(needed, std::min(runs_to_show(winning), kMostRunsToPass));
  }
  target.least_runs = target.most_runs =
      needed == 1 ? Target{}.least_runs : needed + std::min(needed, kMostSpareRuns);
  target.fresh_worker = symptom.kind == Kind::crash;
  return target;
}

search::Check GraphChecker::check_of(const Graph& graph, const Target& target) const {
  // By the printed text, so that two edits with one result share a check.
  const PythonText text = to_python(graph, store_);
  // A backend's file counts by its content, not by where it lies.
  Target portable = target;
  if (const auto file = Backend::named(target.backend).companion; !file.empty()) {
    portable.backend = fs::path(target.backend).filename().string() + digest(read_file(file));
  }
  std::string identity = text.function + text.inputs + to_text({portable, graph.seed});
  for (const auto& base : text.saved) identity += to_text({base.fill.file, base.dtype, base.sizes});
  for (const auto& setting : graph.settings) identity += setting.name + "=" + setting.python;
  return {identity, [&oracle = oracle_, graph, target](const std::stop_token& stop) {
            return oracle.check(graph, target, stop);
          }};
}

GraphSize GraphForm::size_of(const Graph& graph) const {
  return torch_reduce::size_of(graph, toolkit.store);
}

std::optional<Graph> GraphForm::validated(Graph candidate, const Graph& best) const {
  const auto has_empty_tensor = [](const Graph& graph) {
    return std::ranges::any_of(graph.types,
                               [](auto& entry) { return entry.second.elements() == 0; });
  };
  auto valid = torch_reduce::validated(std::move(candidate), toolkit.evaluator);
  // Empty tensors have faults of their own.
  if (valid && has_empty_tensor(*valid) && !has_empty_tensor(best)) return std::nullopt;
  return valid;
}

bool GraphForm::has_cheap_checks(const Failing& best) {
  constexpr int64_t kMostBytes = 256 << 20;
  const auto& [graph, symptom] = best;
  const bool is_refused = symptom.raised && symptom.raised->stage == Raised::Stage::compile;
  const bool ends_worker = ends_program(symptom.kind) && !is_refused;
  return !ends_worker && runs_to_show(symptom) == 1 && !is_slow_to_check(graph) &&
         bytes_to_check(graph) <= kMostBytes;
}

search::Check GraphForm::check_of(const Graph& graph, const Symptom& wanted) const {
  return checker.check_of(graph, target_for(wanted, target));
}

}  // namespace torch_reduce
