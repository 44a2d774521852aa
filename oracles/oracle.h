#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "graph/graph.h"
#include "oracles/outcome.h"

namespace torch_reduce {

/// Switches off part of the compiler, through the hooks of PyTorch's compiler bisector.
struct Bisection {
  std::string subsystem;
  int enabled_applications = 0;  ///< The first ones; the rest are skipped.
};

/// What to compare with eager, and how.
struct Target {
  std::string backend;
  std::string reference_device;  ///< Empty for the graph's own.
  // With one of these, the reference is no run of the graph as it is, in this PyTorch.
  std::string reference_dtype;
  std::string reference_python;
  bool gradients = false;
  std::optional<double> rtol;
  std::optional<double> atol;
  bool align_random = true;
  /// The subject runs at least that often, and more, up to `most_runs`, while runs are quick.
  int least_runs = 3;
  int most_runs = 3;
  /// A worker that has run nothing else, for faults that damage their process.
  bool fresh_worker = false;
  /// Measure against fp64 even a difference that is plainly noise.
  bool figures = false;
  /// Also gather the generated code, and the opinion of Dynamo's own test.
  bool details = false;
  bool times = false;  ///< Also time a call of each side.
  std::optional<Bisection> bisection;

  [[nodiscard]] bool has_tolerance() const { return rtol || atol; }
};

/// Says whether a graph shows a fault. Called from many threads at once.
class Oracle {
 public:
  virtual ~Oracle() = default;
  /// The graph has fresh types. Throws Stopped.
  virtual Outcome check(const Graph& graph, const Target& target, const std::stop_token& stop) = 0;
};

}  // namespace torch_reduce
