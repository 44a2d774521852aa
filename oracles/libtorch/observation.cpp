#include "oracles/libtorch/observation.h"

#include "graph/libtorch/tensors.h"
#include "support/json.h"

namespace torch_reduce {
namespace {

std::vector<at::Tensor> read_tensors(const Json& descriptions) {
  std::vector<at::Tensor> tensors;
  for (const auto& entry : descriptions) {
    tensors.push_back(entry.is_null() ? at::Tensor()
                                      : map_tensor(entry.at("file").get<std::string>(),
                                                   entry.at("dtype"), entry.at("sizes")));
  }
  return tensors;
}

std::vector<Run> read_runs(const Json& descriptions) {
  std::vector<Run> runs;
  for (const auto& entry : descriptions) {
    Run run{.sections = {read_tensors(entry.at("outputs")), read_tensors(entry.at("inputs")),
                         read_tensors(entry.at("gradients"))},
            .count = entry.at("count")};
    for (const auto& layout : entry.at("layouts")) {
      run.layouts.push_back({layout.at("strides"), layout.at("aliased_inputs")});
    }
    runs.push_back(std::move(run));
  }
  return runs;
}

}  // namespace

Observation read_observation(const Json& description) {
  const auto& tf32 = description.at("tf32");
  return {read_runs(description.at("reference")),
          read_runs(description.at("subject")),
          {tf32.at("convolutions"), tf32.at("products")},
          read_runs(description.at("exact"))};
}

Run make_run(const std::vector<at::Tensor>& inputs, const std::vector<at::Tensor>& outputs,
             std::vector<at::Tensor> gradients) {
  Run run;
  std::vector<at::Tensor> results;
  for (const auto& output : outputs) {
    OutputLayout layout{.strides = output.strides().vec()};
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (output.is_alias_of(inputs[i])) layout.aliased_inputs.push_back(i);
    }
    run.layouts.push_back(std::move(layout));
    results.push_back(output.detach());
  }
  std::vector<at::Tensor> storages;
  std::ranges::transform(inputs, std::back_inserter(storages), whole_storage);
  run.sections = {std::move(results), std::move(storages), std::move(gradients)};
  return run;
}

}  // namespace torch_reduce
