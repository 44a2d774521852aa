#pragma once

#include <complex>
#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

namespace torch_reduce {

/// Names a tensor. It stays the same while the graph around it is edited.
using ValueId = int;
using Sizes = std::vector<int64_t>;

int64_t element_count(const Sizes& sizes);
Sizes contiguous_strides(const Sizes& sizes);

struct Argument;
using List = std::vector<Argument>;

struct Value {
  ValueId id = 0;
  bool operator==(const Value&) const = default;
};

/// One of PyTorch's named constants, such as {dtype, "float32"} or {device, "cuda:0"}.
struct Constant {
  enum class Kind : uint8_t { dtype, device, layout, memory_format };
  Kind kind = Kind::dtype;
  std::string name;
  bool operator==(const Constant&) const = default;
};

/// A number computed from sizes: `size` of a value and a dim, or a function of other numbers,
/// named as in Python's `operator` and `math` modules and its builtins.
struct SizeExpression {
  std::string function;
  List operands;
  bool operator==(const SizeExpression&) const;
};

struct Argument {
  using Content = std::variant<std::monostate, bool, int64_t, double, std::complex<double>,
                               std::string, Constant, Value, SizeExpression, List>;
  Content content;

  template <typename T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&content);
  }
  template <typename T>
  [[nodiscard]] T* as() {
    return std::get_if<T>(&content);
  }
  [[nodiscard]] bool is_none() const { return content.index() == 0; }
  bool operator==(const Argument&) const;
};

Argument integer_list(const Sizes& integers);

/// Visits the argument, then everything nested in it.
void walk(const Argument& argument, const std::function<void(const Argument&)>& visit);
void walk(Argument& argument, const std::function<void(Argument&)>& visit);
/// The tensors that the arguments name, in order, those in size expressions included.
std::vector<ValueId> values_in(const Argument& argument);
std::vector<ValueId> values_in(const List& arguments);

}  // namespace torch_reduce
