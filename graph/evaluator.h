#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace torch_reduce {

/// A tensor as a run saw it: its layout, and its whole storage in the store.
struct Recorded {
  ValueId id = 0;
  TensorType type;
  std::string file;
  Role role = Role::intermediate;
  std::string name;
};

/// What both captures produce: calls, and the tensors that `add_inputs` turns into inputs.
struct Capture {
  Graph graph;
  std::vector<Recorded> inputs;
};

/// Asks for a value as it is just before a call, since in-place ops change it over time.
struct Probe {
  ValueId value = 0;
  size_t before_call = 0;
};

struct Evaluation {
  struct Failure {
    size_t call = 0;
    std::string message;
    bool is_out_of_memory = false;  ///< Then it says nothing about the graph.
  };
  std::optional<Failure> failure;
  Types types;  ///< Of the values computed, also when a later call failed.
  std::vector<Recorded> recorded;
};

/// Runs graphs eagerly. An op that raises, or kills its process, is a failure and no more.
class Evaluator {
 public:
  virtual ~Evaluator() = default;
  /// With probes, the run ends at the last of them.
  virtual Evaluation evaluate(const Graph& graph, const std::vector<Probe>& probes) = 0;

  /// The graph with fresh types, or nothing if it does not run.
  std::optional<Graph> typed(Graph graph) {
    auto evaluation = evaluate(graph, {});
    if (evaluation.failure) return std::nullopt;
    graph.types = std::move(evaluation.types);
    return graph;
  }
};

}  // namespace torch_reduce
