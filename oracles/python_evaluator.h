#pragma once

#include "graph/evaluator.h"
#include "graph/store.h"
#include "oracles/worker.h"

namespace torch_reduce {

/// Evaluates with the PyTorch under test, which may have ops that the reducer's own lacks.
class PythonEvaluator : public Evaluator {
 public:
  PythonEvaluator(WorkerPool::Start start, const Store& store, std::stop_token stop);

  Evaluation evaluate(const Program& program, const std::vector<Probe>& probes) override;

 private:
  WorkerPool pool_;
  const Store& store_;
  std::stop_token stop_;
};

}  // namespace torch_reduce
