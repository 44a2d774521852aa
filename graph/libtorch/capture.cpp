#include "graph/libtorch/capture.h"

#include <ATen/Context.h>
#include <ATen/ops/allclose.h>
#include <c10/core/AutogradState.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/runtime/graph_executor.h>

#include "graph/inputs.h"
#include "graph/libtorch/convert.h"
#include "graph/libtorch/execution.h"
#include "graph/libtorch/respell.h"
#include "graph/libtorch/torchscript_loader.h"
#include "graph/libtorch/torchscript_walker.h"
#include "support/error.h"

namespace torch_reduce {
namespace {

Program record_torchscript(const TorchScriptSource& source, const Store& store,
                           bool restore_numbers) {
  const auto [module, arguments] = load_torchscript(source, store);
  Recorder recorder(store);
  for (const auto& [name, value] : module.named_attributes()) {
    for (const auto& tensor : tensors_in(value)) recorder.label(tensor, Role::weight, name);
  }
  const auto& parameters = module.get_method("forward").function().getSchema().arguments();
  for (size_t i = 1; i < arguments.size(); ++i) {
    for (const auto& tensor : tensors_in(arguments[i])) {
      recorder.label(tensor, Role::argument, parameters[i].name());
      recorder.value_of(tensor);
    }
  }
  c10::IValue result;
  try {
    at::manual_seed(source.seed);
    const c10::AutoGradMode restore_grad_mode(true);
    result = walk_forward(
        module, arguments,
        {restore_numbers, source.keep_size_expressions, source.exposes_what_is_read}, recorder);
  } catch (const Error&) {
    throw;
  } catch (const std::exception& problem) {
    throw Error("the inputs do not fit the model, which fails on them without any compiler: " +
                plain_message(problem));
  }
  Capture capture = std::move(recorder).finish(tensors_in(result));
  capture.program.seed = source.seed;
  respell_as_python(capture.program);
  LibTorchEvaluator evaluator(store);
  return assemble(std::move(capture), store, evaluator);
}

std::vector<at::Tensor> own_results(const TorchScriptSource& source, const Store& store) {
  auto [module, arguments] = load_torchscript(source, store);
  const torch::jit::GraphOptimizerEnabledGuard no_fusion(false);
  at::manual_seed(source.seed);
  module.get_method("forward").function().run(arguments);
  auto results = tensors_in(arguments.at(0));
  for (auto& result : results) result = result.detach();
  return results;
}

/// Nearly always bit for bit. Atomics, and numbers that a trace stored as doubles, leave rounding.
bool same_result(const at::Tensor& ours, const at::Tensor& theirs) {
  if (ours.sizes() != theirs.sizes()) return false;
  if (!ours.is_floating_point() && !ours.is_complex()) return ours.equal(theirs);
  if (ours.numel() == 0) return true;
  const auto wide = ours.is_complex() ? at::kComplexDouble : at::kDouble;
  const auto expected = theirs.to(wide);
  const double tolerance = ours.itemsize() < 4 ? 1e-2 : 1e-4;
  const auto scale = expected.abs().nan_to_num(0, 0, 0).mean().item<double>();
  return at::allclose(ours.to(wide), expected, tolerance, tolerance * scale, /*equal_nan=*/true);
}

bool gives(const Program& program, const Store& store, const std::vector<at::Tensor>& expected) {
  Execution execution(program, store);
  execution.make_inputs();
  auto results = execution.run();
  // The rest are tensors that the model turns into numbers.
  results.resize(std::min(results.size(), expected.size()));
  return std::ranges::equal(results, expected, same_result);
}

}  // namespace

Program capture_torchscript(const TorchScriptSource& source, const Store& store) {
  Program program = record_torchscript(source, store, /*restore_numbers=*/true);
  const auto expected = own_results(source, store);
  if (gives(program, store, expected)) return program;
  // Memory that nothing wrote has no right value to prove.
  if (std::ranges::any_of(program.calls, &Call::allocates_without_writing)) return program;
  program = record_torchscript(source, store, /*restore_numbers=*/false);
  if (gives(program, store, expected)) return program;
  throw Error("the captured calls do not give the results of " + source.model +
              " itself, so nothing said about them would hold for the model");
}

Program capture_backward(const Program& forward, const Store& store) {
  Execution execution(forward, store);
  const auto inputs = execution.make_inputs();
  const auto outputs = execution.run();
  const auto seeds = execution.output_gradients(outputs);
  Recorder recorder(store);
  for (const auto& seed : seeds) recorder.label(seed, Role::intermediate, "grad");
  std::vector<at::Tensor> gradients;
  // Otherwise the calls for a GPU would be made on another thread.
  auto& autograd = c10::AutogradState::get_tls_state();
  autograd.set_multithreading_enabled(false);
  const auto restore = c10::make_scope_exit([&] { autograd.set_multithreading_enabled(true); });
  recorder.record([&] { gradients = Execution::gradients(inputs, outputs, seeds); });

  Capture capture = std::move(recorder).finish(gradients);
  for (auto& input : capture.inputs) {
    input.type.requires_grad = false;
    input.role = Role::intermediate;
  }
  for (auto& call : capture.program.calls) call.context = {};
  capture.program.settings = forward.settings;
  capture.program.seed = forward.seed;
  respell_as_python(capture.program);
  LibTorchEvaluator evaluator(store);
  return assemble(std::move(capture), store, evaluator);
}

}  // namespace torch_reduce
