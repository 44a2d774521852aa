#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <nlohmann/json_fwd.hpp>
#include <vector>

#include "oracles/outcome.h"

namespace torch_reduce {

/// How an output lay in memory.
struct OutputLayout {
  Sizes strides;
  std::vector<int> aliased_inputs;
};

/// What one run left behind.
struct Run {
  /// By Section. An input is its whole storage, and is undefined if no run changed it.
  std::array<std::vector<at::Tensor>, 3> sections;
  std::vector<OutputLayout> layouts;
  int count = 1;  ///< How many runs this one stands for.

  [[nodiscard]] const std::vector<at::Tensor>& operator[](Section section) const {
    return sections.at(static_cast<size_t>(section));
  }
};

/// Where the device may round the operands of an op to 10 bits.
struct Tf32 {
  bool convolutions = false;
  bool products = false;
};

/// The runs of both sides. Of the subject's, only distinct ones need be kept.
struct Observation {
  std::vector<Run> reference;
  std::vector<Run> subject;
  Tf32 tf32;
  /// The worker's own run in fp64, if it was asked for one: LibTorch lacks an op of the program.
  std::vector<Run> exact;
};

/// Maps the files that a Python worker wrote.
Observation read_observation(const nlohmann::json& description);

Run make_run(const std::vector<at::Tensor>& inputs, const std::vector<at::Tensor>& outputs,
             std::vector<at::Tensor> gradients);

}  // namespace torch_reduce
