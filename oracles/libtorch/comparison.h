#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "oracles/libtorch/observation.h"
#include "oracles/oracle.h"

namespace torch_reduce {

/// One tensor of the results, over all runs. It starts from the elements that differ by more than
/// a default tolerance, and clears those that rounding turns out to explain.
class Comparison {
 public:
  Comparison(const Observation& observation, Section section, int position);

  [[nodiscard]] Section section() const { return section_; }
  [[nodiscard]] int position() const { return position_; }
  /// Whether the sides agree so closely that nobody would ask why.
  [[nodiscard]] bool matches() const { return matches_; }
  [[nodiscard]] int64_t suspects() const { return suspects_.numel(); }
  [[nodiscard]] int64_t elements() const { return expected_.numel(); }
  [[nodiscard]] bool reference_varies() const { return reference_varies_; }

  void allow_for_exact(const Run& exact);
  void allow_for_sample(const Run& sample);
  /// Where there are no samples: eager's largest error anywhere is allowed everywhere.
  void allow_for_exact_alone(const Run& exact);
  /// Makes the suspects those outside the user's own tolerance, whatever rounding explains.
  void impose_tolerance(double rtol, double atol);

  /// For each run of the subject, whether it has a wrong element.
  [[nodiscard]] std::vector<bool> failing_runs() const;
  /// Whether the subject's runs are further from each other than is allowed.
  [[nodiscard]] bool subject_varies() const;
  [[nodiscard]] Errors errors(size_t run) const;
  /// The run must be a failing one.
  [[nodiscard]] Difference describe(size_t run) const;

 private:
  [[nodiscard]] at::Tensor part_of(const Run& run) const;
  [[nodiscard]] at::Tensor distance_at_suspects(const at::Tensor& a, const at::Tensor& b) const;
  void suspect_all_beyond(const at::Tensor& allowance);
  void allow(const at::Tensor& allowance);

  Section section_;
  int position_;
  Sizes sizes_;
  // All flat, and on the CPU.
  at::Tensor expected_;
  std::vector<at::Tensor> actual_;
  at::Tensor exact_;      // Undefined until known.
  at::Tensor suspects_;   // Indices.
  at::Tensor allowance_;  // For each suspect, how far from `expected_` it may be.
  bool matches_ = true;
  bool reference_varies_ = false;
};

}  // namespace torch_reduce
