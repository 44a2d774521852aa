#pragma once

// What rounding alone can do to a program's results.

#include <optional>
#include <vector>

#include "graph/program.h"
#include "graph/store.h"
#include "oracles/libtorch/observation.h"

namespace torch_reduce {

class RoundingModel {
 public:
  RoundingModel(const Program& program, const Store& store, bool gradients, Tf32 tf32);

  /// The run in fp64; nothing if that cannot run.
  [[nodiscard]] const std::optional<Run>& exact() const { return exact_; }

  /// A run in the program's own dtypes in which every op that rounds is a few units in the last
  /// place further off, and memory that nothing wrote is NaN. Samples 2n and 2n+1 err in opposite
  /// directions, so one of them crosses any nearby threshold. Nothing if it fails.
  [[nodiscard]] std::optional<Run> sample(int number) const;

 private:
  const Program& program_;
  const Store& store_;
  bool gradients_;
  Tf32 tf32_;
  std::optional<Run> exact_;
  std::vector<bool> only_moves_;  // For each call: its results are copies of operand elements.
};

bool allocates_without_writing(const Call& call);

}  // namespace torch_reduce
