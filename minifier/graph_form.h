#pragma once

#include "minifier/graph_checker.h"
#include "minifier/pass.h"
#include "minifier/search/engine.h"
#include "minifier/size_order.h"

namespace torch_reduce {

/// A graph, as the engine sees it.
struct GraphForm {
  using TestCase = torch_reduce::Graph;
  using Tools = Toolkit;

  const GraphChecker& checker;
  Toolkit toolkit;
  Target target;

  [[nodiscard]] Toolkit tools() const { return toolkit; }
  [[nodiscard]] GraphSize size_of(const Graph& graph) const;
  [[nodiscard]] std::optional<Graph> validated(Graph candidate, const Graph& best) const;
  [[nodiscard]] search::Check check_of(const Graph& graph, const Symptom& wanted) const;
  static bool is_slow_to_check(const Graph& graph) { return graph.op_count() > 40; }
  static bool has_cheap_checks(const search::Failing<Graph>& best);
};

using Failing = search::Failing<Graph>;

/// The target with as many runs, and as clean a worker, as it takes to see that symptom again.
Target target_for(const Symptom& symptom, Target target);

/// The engine, set up for graphs.
class GraphEngine {
 public:
  using Events = search::Engine<GraphForm>::Events;

  GraphEngine(GraphChecker& checker, Toolkit tools, Target target, Events events = {})
      : engine_(checker, {checker, tools, std::move(target)}, std::move(events)) {}
  void leave_one_job() { engine_.leave_one_job(); }
  Failing reduce(Failing start, std::span<const Pass> passes = all_passes()) {
    return engine_.reduce(std::move(start), passes);
  }

 private:
  search::Engine<GraphForm> engine_;
};

}  // namespace torch_reduce
