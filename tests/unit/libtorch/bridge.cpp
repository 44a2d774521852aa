#include "tests/unit/libtorch/bridge.h"

#include <torch/csrc/jit/api/module.h>

#include "graph/libtorch/capture.h"
#include "graph/libtorch/execution.h"
#include "graph/libtorch/torchscript_writer.h"
#include "oracles/libtorch/judge.h"

namespace torch_reduce::testing {
namespace {

Run run_once(const Program& program, const Store& store) {
  Execution execution(program, store);
  const auto inputs = execution.make_inputs();
  const auto outputs = execution.run();
  return make_run(inputs, outputs,
                  Execution::gradients(inputs, outputs, execution.output_gradients(outputs)));
}

}  // namespace

Program capture_source(const std::string& source, const std::vector<std::string>& specs,
                       const Store& store, bool keep_size_expressions) {
  const TemporaryFolder folder(store.folder());
  const auto file = (folder.path() / "model.pt").string();
  torch::jit::Module module("Model");
  module.define(source);
  module.save(file);
  return capture_torchscript(
      {.model = file, .specs = specs, .keep_size_expressions = keep_size_expressions}, store);
}

std::unique_ptr<Evaluator> make_evaluator(const Store& store) {
  return std::make_unique<LibTorchEvaluator>(store);
}

std::vector<std::vector<double>> results_of(const Program& program, const Store& store) {
  std::vector<std::vector<double>> results;
  const Run run = run_once(program, store);
  for (const auto& output : run[Section::outputs]) {
    const auto numbers = output.to(at::kDouble).contiguous();
    const double* first = numbers.const_data_ptr<double>();
    results.emplace_back(first, first + numbers.numel());
  }
  return results;
}

Program through_torchscript(const Program& program, const Store& store) {
  const TemporaryFolder folder(store.folder());
  const TorchScriptSource source{.model = folder.path() / "model.pt",
                                 .inputs = folder.path() / "inputs.pt"};
  save_model(program, source.model);
  save_inputs(program, store, source.inputs);
  return capture_torchscript(source, store);
}

Outcome judge_against(const Program& program, const std::vector<Program>& subjects,
                      const Store& store, const Target& target) {
  Observation observation;
  observation.reference = {run_once(program, store), run_once(program, store)};
  for (const auto& subject : subjects) observation.subject.push_back(run_once(subject, store));
  return judge(program, target, observation, store);
}

}  // namespace torch_reduce::testing
