#include "oracles/libtorch/native_runs.h"

#include <malloc.h>
#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/codegen/fuser/interface.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/tensorexpr/kernel.h>

#include <chrono>

#include "graph/libtorch/convert.h"
#include "graph/libtorch/execution.h"
#include "graph/libtorch/torchscript_writer.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

namespace jit = torch::jit;

// The executor profiles first, and fuses after that.
constexpr int kProfilingRuns = 2;
constexpr int kMostKeptRuns = 8;
constexpr auto kTimeForExtraRuns = std::chrono::seconds(2);

/// Runs the function under `fused`, or op by op without it.
Run run_once(const Program& program, const Target& target, const Store& store, int number,
             jit::GraphFunction* fused) {
  // Fresh memory then holds other garbage in each run, so stale reads show.
  mallopt(M_PERTURB, 186 - (number % 50));  // NOLINT(concurrency-mt-unsafe): one thread allocates.
  Execution execution(program, store);
  const auto inputs = execution.make_inputs();
  std::vector<at::Tensor> outputs;
  if (fused == nullptr) {
    outputs = execution.run();
  } else {
    at::manual_seed(program.seed);
    outputs = tensors_in((*fused)(jit::Stack(inputs.begin(), inputs.end())));
  }
  if (!target.gradients) return make_run(inputs, outputs, {});
  return make_run(inputs, outputs,
                  Execution::gradients(inputs, outputs, execution.output_gradients(outputs)));
}

bool same_results(const Run& first, const Run& second) {
  return std::ranges::equal(first.sections, second.sections, [](const auto& a, const auto& b) {
    return std::ranges::equal(a, b, [](const auto& x, const auto& y) { return x.equal(y); });
  });
}

std::unique_ptr<jit::GraphFunction> fuse(const Program& program, const Target& target,
                                         const Store& store) {
  // Builds without LLVM fuse on the CPU only when told to.
  jit::overrideCanFuseOnCPU(true);
  jit::tensorexpr::getTEMustUseLLVMOnCPU() = false;
  auto function = std::make_unique<jit::GraphFunction>("f", to_jit_graph(program), nullptr);
  Target forward_only = target;
  for (int i = 0; i <= kProfilingRuns; ++i) {
    forward_only.gradients = target.gradients && i < kProfilingRuns;
    run_once(program, forward_only, store, i, function.get());
  }
  if (!contains(jit::lastExecutedOptimizedGraph()->toString(false), "TensorExprGroup")) {
    throw Error("the TorchScript fuser fused nothing, so there is nothing to compare",
                Cause::invalid_program);
  }
  return function;
}

}  // namespace

Observation observe_natively(const Program& program, const Target& target, const Store& store,
                             const OnSubjectRun& announce) {
  const Program reference =
      target.reference_device.empty() ? program : moved_to(program, target.reference_device);
  Observation observation;
  for (const int number : {48, 49}) {
    observation.reference.push_back(run_once(reference, target, store, number, nullptr));
  }
  announce(0);
  const auto fused = target.backend == "torchscript" ? fuse(program, target, store) : nullptr;
  const auto enough = std::chrono::steady_clock::now() + kTimeForExtraRuns;
  auto& runs = observation.subject;
  for (int number = 0; number < target.most_runs; ++number) {
    if (number >= target.least_runs && std::chrono::steady_clock::now() > enough) break;
    announce(number);
    Run run = run_once(program, target, store, number, fused.get());
    const auto twin =
        std::ranges::find_if(runs, [&](auto& kept) { return same_results(kept, run); });
    if (twin != runs.end()) {
      ++twin->count;
    } else if (runs.size() < kMostKeptRuns) {
      runs.push_back(std::move(run));
    }
  }
  mallopt(M_PERTURB, 0);  // NOLINT(concurrency-mt-unsafe)
  // PyTorch's defaults; only Python can change them here.
  observation.tf32.convolutions = std::ranges::any_of(
      program.types, [](const auto& entry) { return entry.second.device.starts_with("cuda"); });
  return observation;
}

}  // namespace torch_reduce
