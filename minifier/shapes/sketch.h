#pragma once

#include <optional>
#include <vector>

#include "minifier/pass.h"
#include "minifier/shapes/size_slots.h"

namespace torch_reduce {

/// A graph's shapes without its data, for trying sizes out. It knows no rule of any op: when a
/// change breaks a call, it searches the sizes that lead to that call for those that must follow.
class Sketch {
 public:
  /// Given a dim of a base, the index at which its kept part starts.
  using Start = std::function<int64_t(size_t base, int dim)>;

  Sketch(const Graph& graph, Toolkit tools);

  /// Mends a graph in which some tensor's size has already changed.
  static std::optional<Graph> refit(const Graph& broken, int64_t from, int64_t to, Toolkit tools);

  [[nodiscard]] const std::vector<SizeSlot>& slots() const { return slots_; }
  [[nodiscard]] int64_t size(size_t slot) const { return slots_[slot].of(skeleton_); }
  /// At the present sizes.
  [[nodiscard]] const Types& types() const { return types_; }

  /// Sets a slot, and those that must move with it. If that cannot be done, nothing changes.
  bool resize(size_t slot, int64_t size);
  /// Makes each dim of each base no larger than `size`, where it can.
  void shrink_all(int64_t size, std::optional<size_t> except = std::nullopt);

  /// The graph at the present sizes, with its data cut or repeated to fit.
  [[nodiscard]] Graph realise(const Start& start = {}) const;

 private:
  using Changes = std::map<size_t, int64_t>;
  struct Move {
    int64_t from;
    int64_t to;
  };

  Sketch(const Graph& graph, Toolkit tools, bool is_broken);
  /// The first call that fails or gives an empty tensor; the number of calls if none does.
  size_t first_failure(const Changes& changes);
  bool repair(Changes& changes, Move move);
  /// Adds changes that get past the failing call. Returns the next failure.
  std::optional<size_t> get_past(size_t failure, Changes& changes, Move move);
  std::optional<size_t> try_together(const Changes& extra, size_t failure, Changes& changes);
  [[nodiscard]] std::vector<size_t> slots_leading_to(size_t call) const;
  void commit(const Changes& changes);
  void keep_indices_in_range(Graph& graph) const;

  const Graph& graph_;
  Toolkit tools_;
  Graph skeleton_;
  std::vector<SizeSlot> slots_;
  Types types_;
  Types last_types_;
  int evaluations_left_ = 0;
};

}  // namespace torch_reduce
