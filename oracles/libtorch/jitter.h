#pragma once

#include <ATen/core/Tensor.h>

namespace torch_reduce {

/// Moves floats by random numbers of units in the last place. Samples 2n and 2n+1 move them in
/// opposite directions.
class Jitter {
 public:
  explicit Jitter(int sample);

  /// In place, and unseen by autograd. A number with few significant bits, such as 2.5, is taken
  /// to be exact and stays; so does one that is not finite, or would no longer be.
  void move(const at::Tensor& tensor, double units);
  [[nodiscard]] at::Tensor moved(const at::Tensor& tensor, double units);

 private:
  at::Tensor pool_;
  int64_t next_ = 0;
};

}  // namespace torch_reduce
