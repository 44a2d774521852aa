#pragma once

#include "minifier/explain/experiment.h"
#include "oracles/inspection.h"

namespace torch_reduce {

/// What it takes to look into Inductor's generated program.
struct KernelProbe {
  Inspector& inspector;
  fs::path folder;  ///< It gets the data of the culprit's script.
  int jobs = 1;     ///< How many scripts may run at once.
  std::stop_token stop;
  /// Is told of our own failures, after which less is known.
  std::function<void(const std::string&)> log;
};

/// Whether Inductor's generated program has a launch to blame for such a fault.
bool may_lie_in_kernel(const Symptom& symptom);

/// By the stage and the bisection alone. Nothing if the stage is none of torch.compile's.
std::optional<Culprit> culprit_of_stage(const Explanation& explanation);

/// For a fault of Inductor's. `known` is what the bisection has found.
Culprit find_culprit(const Graph& graph, Culprit known, Experiment& experiment,
                     const KernelProbe& probe);

}  // namespace torch_reduce
