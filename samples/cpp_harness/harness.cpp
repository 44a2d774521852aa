// Reduces a module under the harness's own oracle: "the result holds a NaN".

#include <ATen/ops/randn.h>
#include <torch_reduce/module.h>

#include <iostream>

namespace {

bool gives_nan(torch::jit::Module& module, const torch_reduce::Inputs& inputs) {
  const c10::IValue result = module.forward(inputs);
  // A candidate with finite inputs, so that the NaN is its own doing.
  const bool is_fair = std::ranges::all_of(inputs, [](const c10::IValue& input) {
    return input.toTensor().isfinite().all().item<bool>();
  });
  return is_fair && result.isTensor() && result.toTensor().isnan().any().item<bool>();
}

}  // namespace

int main(int argc, char** argv) {
  try {
    torch::jit::Module module("Model");
    module.define(R"(
def forward(self, x, w):
    hidden = torch.tanh(x @ w) - 2
    return (torch.sqrt(hidden) * 3).sum(1)
)");
    torch_reduce::Options options;
    options.output = argc > 1 ? argv[1] : "reduced";
    options.device = "cpu";
    options.on_progress = [](const torch_reduce::Progress& progress) {
      if (progress.is_milestone) std::cerr << progress.phase << ": " << progress.size.ops << '\n';
    };
    const auto result =
        torch_reduce::reduce(module, {at::randn({8, 16}), at::randn({16, 4})}, gives_nan, options);
    std::cout << result.before.ops << " ops became " << result.after.ops << ": "
              << result.reproducer.string() << '\n';
    return 0;
  } catch (const std::exception& problem) {
    std::cerr << problem.what() << '\n';
    return 1;
  }
}
