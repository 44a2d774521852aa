#pragma once

#include <string>
#include <vector>

#include "graph/argument.h"
#include "graph/dtype.h"

namespace torch_reduce {

/// A contiguous tensor's elements, for the edits that need no PyTorch.
class TensorData {
 public:
  TensorData(const Dtype& dtype, Sizes sizes);
  TensorData(const Dtype& dtype, Sizes sizes, std::string bytes);

  [[nodiscard]] const Dtype& dtype() const { return *dtype_; }
  [[nodiscard]] const Sizes& sizes() const { return sizes_; }
  [[nodiscard]] const std::string& bytes() const { return bytes_; }
  [[nodiscard]] int64_t size() const { return element_count(sizes_); }

  // Single elements need a dtype that `is_real`. A long double holds every int64.
  [[nodiscard]] long double get(int64_t index) const;
  /// Rounds to the nearest value that the dtype has.
  void set(int64_t index, long double number);
  [[nodiscard]] std::vector<long double> numbers() const;
  [[nodiscard]] TensorData cast(const Dtype& dtype) const;

  /// Of a tensor with those bytes and `whole` for its sizes: the block that begins at `starts`,
  /// wrapping around where it is too large.
  static TensorData block_of(std::string_view bytes, const Dtype& dtype, const Sizes& whole,
                             const Sizes& sizes, const Sizes& starts);
  /// A contiguous copy of the view with that layout.
  [[nodiscard]] TensorData gather(const Sizes& sizes, const Sizes& strides, int64_t offset) const;
  /// The reverse: a flat storage of that length, in which that view has these elements.
  [[nodiscard]] TensorData scatter(int64_t length, const Sizes& strides, int64_t offset) const;

 private:
  /// `offsets[dim][i]` is what index `i` along `dim` adds to an element's position.
  static TensorData pick(std::string_view bytes, const Dtype& dtype,
                         const std::vector<Sizes>& offsets, int64_t first);

  const Dtype* dtype_;
  Sizes sizes_;
  std::string bytes_;
};

/// The number with only that many significant decimal digits.
double with_digits(double number, int digits);

}  // namespace torch_reduce
