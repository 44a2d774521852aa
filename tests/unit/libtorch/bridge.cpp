#include "tests/unit/libtorch/bridge.h"

#include <torch/csrc/jit/api/module.h>

#include "graph/libtorch/capture.h"
#include "graph/libtorch/convert.h"
#include "graph/libtorch/execution.h"
#include "graph/libtorch/torchscript_loader.h"
#include "graph/libtorch/torchscript_writer.h"

namespace torch_reduce::testing {
namespace {

std::string saved_module(const std::string& source, const TemporaryFolder& folder) {
  auto file = (folder.path() / "model.pt").string();
  torch::jit::Module module("Model");
  module.define(source);
  module.save(file);
  return file;
}

}  // namespace

Program capture_source(const std::string& source, const std::vector<std::string>& specs,
                       const Store& store, bool keep_size_expressions) {
  const TemporaryFolder folder(store.folder());
  return capture_torchscript({.model = saved_module(source, folder),
                              .specs = specs,
                              .keep_size_expressions = keep_size_expressions},
                             store);
}

std::vector<std::string> devices_of_results(const std::string& source,
                                            const std::vector<std::string>& specs,
                                            const std::string& device, const Store& store) {
  const TemporaryFolder folder(store.folder());
  auto [module, arguments] = load_torchscript(
      {.model = saved_module(source, folder), .specs = specs, .device = device}, store);
  module.get_method("forward").function().run(arguments);
  std::vector<std::string> devices;
  for (const auto& result : tensors_in(arguments.at(0))) devices.push_back(result.device().str());
  return devices;
}

std::unique_ptr<Evaluator> make_evaluator(const Store& store) {
  return std::make_unique<LibTorchEvaluator>(store);
}

std::vector<std::vector<double>> results_of(const Program& program, const Store& store) {
  std::vector<std::vector<double>> results;
  Execution execution(program, store);
  execution.make_inputs();
  for (const auto& output : execution.run()) {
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

}  // namespace torch_reduce::testing
