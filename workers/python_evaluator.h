#pragma once

#include "graph/evaluator.h"
#include "graph/store.h"
#include "workers/worker.h"

namespace torch_reduce {

/// Evaluates with the PyTorch under test, which may have ops that the reducer's own lacks.
class PythonEvaluator : public Evaluator {
 public:
  PythonEvaluator(WorkerPool::Start start, const Store& store, std::stop_token stop)
      : pool_(std::move(start)), store_(store), stop_(std::move(stop)) {}

  Evaluation evaluate(const Program& program, const std::vector<Probe>& probes) override;

 private:
  WorkerPool pool_;
  const Store& store_;
  std::stop_token stop_;
};

/// An op that kills its worker is a failure of the program. Throws Error for any other problem.
Evaluation evaluation_in(Reply reply);

/// How a Python worker finds the tensors that a program's text reads as `saved`.
Json describe_files(const std::vector<Base>& saved, const Store& store);

}  // namespace torch_reduce
