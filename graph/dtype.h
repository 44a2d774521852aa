#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace torch_reduce {

enum class Category : uint8_t { boolean, unsigned_integer, integer, floating, complex, opaque };

struct Dtype {
  std::string_view name;        ///< As in `torch.NAME`.
  std::string_view short_name;  ///< As in `--input`.
  Category category;
  int bytes;

  [[nodiscard]] bool is_integer() const {
    return category == Category::integer || category == Category::unsigned_integer;
  }
  [[nodiscard]] bool is_inexact() const {
    return category == Category::floating || category == Category::complex;
  }
  /// Whether TensorData can read and write single elements.
  [[nodiscard]] bool is_real() const { return category <= Category::floating; }
};

std::span<const Dtype> all_dtypes();
/// Throws Error for a name that is not in `all_dtypes`.
const Dtype& dtype_named(std::string_view name);

}  // namespace torch_reduce
