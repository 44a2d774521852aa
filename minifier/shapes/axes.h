#pragma once

#include <optional>
#include <string>
#include <vector>

#include "minifier/shapes/sketch.h"

namespace torch_reduce {

/// A size that can be set apart from the others: a dim of an input, or an integer argument. What
/// must move with it for the graph to run belongs to it.
struct Axis {
  std::string name;              ///< "x.size(-1)", or "topk's k".
  size_t slot = 0;               ///< The one that moves it.
  std::optional<ValueId> input;  ///< Nothing for an argument.
  size_t dim = 0;
  int64_t step = 1;  ///< How far the slot must move for the dim to move by 1.
};

/// Whether it has sizes above 1 that are worth the checks to try them against each other.
bool may_have_related_sizes(const Graph& graph);

/// The axes of a graph, which must outlive this.
class Axes {
 public:
  /// Those of the inputs, then those of the calls' arguments.
  Axes(const Graph& graph, const std::vector<ValueId>& inputs, Toolkit tools);

  [[nodiscard]] const Axis& operator[](size_t axis) const { return axes_[axis]; }
  [[nodiscard]] size_t count() const { return axes_.size(); }
  /// One for each axis.
  [[nodiscard]] const Sizes& present() const { return present_; }

  /// Nothing if the graph does not run at exactly those sizes, or would grow too large.
  [[nodiscard]] std::optional<Sketch> at(const Sizes& sizes) const;
  /// The same for one axis, which may take others along.
  [[nodiscard]] std::optional<Sketch> with(size_t axis, int64_t size) const;

 private:
  void add_dims(ValueId input, std::vector<bool>& covered);
  void add_arguments(const std::vector<bool>& covered);
  [[nodiscard]] int64_t size_in(const Sketch& sketch, size_t axis) const;
  bool move(Sketch& sketch, size_t axis, int64_t size) const;
  [[nodiscard]] bool can_grow(double factor) const;

  const Graph& graph_;
  Sketch unchanged_;
  std::vector<Axis> axes_;
  Sizes present_;
};

}  // namespace torch_reduce
