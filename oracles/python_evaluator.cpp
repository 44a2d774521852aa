#include "oracles/python_evaluator.h"

#include "graph/serialise.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {

PythonEvaluator::PythonEvaluator(WorkerPool::Start start, const Store& store, std::stop_token stop)
    : pool_(std::move(start)), store_(store), stop_(std::move(stop)) {}

Evaluation PythonEvaluator::evaluate(const Program& program, const std::vector<Probe>& probes) {
  auto worker = pool_.take();
  const auto reply = worker->ask(
      {{"task", "evaluate"}, {"program", program}, {"probes", probes}, {"store", store_.folder()}},
      Seconds(0), stop_);
  if (reply.end != Worker::Reply::End::answered) {
    return {.failure = Evaluation::Failure{0, "eager PyTorch died: " + worker->last_words()}};
  }
  if (reply.message.contains("error")) throw Error(reply.message["error"]);
  auto evaluation = reply.message.get<Evaluation>();
  // An error of the device stays with its context.
  if (!evaluation.failure || !contains(evaluation.failure->message, "CUDA")) {
    pool_.give_back(std::move(worker));
  }
  return evaluation;
}

}  // namespace torch_reduce
