#include "minifier/shapes/sketch.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "minifier/editing/selection.h"

namespace torch_reduce {
namespace {

constexpr int kEvaluationsPerResize = 150;
constexpr size_t kMostSlotsSearched = 96;
constexpr size_t kMostSlotsTriedAlone = 6;
constexpr int64_t kMostElementsForCpu = 1 << 20;

/// How another size can depend on one that moves; below zero if it cannot in this way.
using Dependence = int64_t (*)(int64_t size, int64_t from, int64_t to);
constexpr auto kDependences = std::to_array<Dependence>({
    // The same size: broadcasting, matmul, channels.
    [](int64_t size, int64_t from, int64_t to) { return size == from ? to : -1; },
    // A multiple or a part: flatten, heads, chunks, strides.
    [](int64_t size, int64_t from, int64_t to) {
      const bool related = from > 0 && size > 0 && (size % from == 0 || from % size == 0);
      return related && size * to % from == 0 ? size * to / from : -1;
    },
    // A sum: cat, pad, a convolution's output.
    [](int64_t size, int64_t from, int64_t to) { return size + to - from; },
    // A kernel's padding.
    [](int64_t size, int64_t from, int64_t to) {
      return (to - from) % 2 == 0 ? size + ((to - from) / 2) : -1;
    },
    // What must fit inside: a kernel, groups, k.
    [](int64_t size, int64_t /*from*/, int64_t to) { return size > to ? to : -1; },
    // An index or a start.
    [](int64_t size, int64_t /*from*/, int64_t to) { return size >= to ? to - 1 : -1; },
    [](int64_t size, int64_t from, int64_t to) { return to < from && size > 1 ? int64_t{1} : -1; },
});

/// The CPU is quick for small tensors, and a bad index there spoils no context.
Graph skeleton_of(const Graph& graph, bool on_cpu, double integers) {
  Graph skeleton = on_cpu ? moved_to(graph, "cpu") : graph;
  skeleton.differentiable.clear();
  for (auto& base : skeleton.bases) {
    base.fill = {.low = dtype_named(base.dtype).is_integer() ? integers : 1};
  }
  return skeleton;
}

}  // namespace

Sketch::Sketch(const Graph& graph, Toolkit tools) : Sketch(graph, tools, false) {}

Sketch::Sketch(const Graph& graph, Toolkit tools, bool is_broken)
    : graph_(graph), tools_(tools), slots_(size_slots(graph)), types_(graph.types) {
  const bool is_plain = std::ranges::all_of(graph.bases, [](const Base& base) {
    return base.device == "cpu" && !dtype_named(base.dtype).is_integer();
  });
  int64_t elements = 0;
  for (const Base& base : graph.bases) elements += element_count(base.sizes);
  const bool is_small = elements <= kMostElementsForCpu;
  // Zero is always a valid index, and one a valid divisor.
  for (const auto& [on_cpu, integers] : {std::pair{is_small, 0.0}, {true, 1.0}, {!is_small, 0.0}}) {
    skeleton_ = skeleton_of(graph, on_cpu, integers);
    if (is_broken || is_plain || first_failure({}) == graph.calls.size()) return;
  }
}

std::optional<Graph> Sketch::refit(const Graph& broken, int64_t from, int64_t to, Toolkit tools) {
  Sketch sketch(broken, tools, true);
  Changes changes;
  if (!sketch.repair(changes, {from, to})) return std::nullopt;
  sketch.commit(changes);
  return sketch.realise();
}

size_t Sketch::first_failure(const Changes& changes) {
  --evaluations_left_;
  Graph trial = skeleton_;
  for (const auto& [slot, size] : changes) slots_[slot].in(trial) = size;
  auto evaluation = tools_.evaluator.evaluate(trial, {});
  last_types_ = std::move(evaluation.types);
  const size_t failure = evaluation.failure ? evaluation.failure->call : trial.calls.size();
  for (size_t i = 0; i < failure; ++i) {
    for (const ValueId result : trial.calls[i].defined()) {
      if (last_types_.at(result).elements() == 0 && graph_.type(result).elements() > 0) return i;
    }
  }
  return failure;
}

std::vector<size_t> Sketch::slots_leading_to(size_t call) const {
  std::vector<size_t> found;
  for (const size_t index : calls_leading_to(skeleton_, {call})) {
    const auto operands = skeleton_.calls[index].operands();
    for (size_t i = 0; i < slots_.size() && found.size() < kMostSlotsSearched; ++i) {
      const SizeSlot& slot = slots_[i];
      const bool feeds = slot.in_base
                             ? std::ranges::count(operands, skeleton_.bases[slot.owner].id) > 0
                             : slot.owner == index;
      if (feeds && std::ranges::count(found, i) == 0) found.push_back(i);
    }
  }
  return found;
}

std::optional<size_t> Sketch::try_together(const Changes& extra, size_t failure, Changes& changes) {
  Changes trial = changes;
  trial.insert(extra.begin(), extra.end());
  if (evaluations_left_ <= 0) return std::nullopt;
  size_t reached = first_failure(trial);
  if (reached <= failure) return std::nullopt;
  // Keep only those that it took.
  for (auto change = extra.begin(); extra.size() > 1 && change != extra.end(); ++change) {
    trial.erase(change->first);
    const size_t without = first_failure(trial);
    if (without < reached) trial.insert(*change);
    reached = std::max(reached, without);
  }
  changes = std::move(trial);
  return reached;
}

std::optional<size_t> Sketch::get_past(size_t failure, Changes& changes, Move move) {
  auto candidates = slots_leading_to(failure);
  std::erase_if(candidates, [&](size_t slot) { return changes.contains(slot); });
  for (const Dependence dependence : kDependences) {
    // Slots of one size, such as a norm's weight, bias, mean and variance, may all have to move.
    std::vector<std::pair<int64_t, std::vector<size_t>>> groups;
    Changes everything;
    for (const size_t slot : candidates) {
      const int64_t moved = dependence(size(slot), move.from, move.to);
      if (moved < slots_[slot].least(skeleton_) || moved == size(slot)) continue;
      everything[slot] = moved;
      auto group = std::ranges::find(groups, size(slot), &decltype(groups)::value_type::first);
      if (group == groups.end()) group = groups.insert(group, {size(slot), {}});
      group->second.push_back(slot);
    }
    for (const auto& [old_size, members] : groups) {
      Changes together;
      for (const size_t slot : members) {
        if (together.size() < kMostSlotsTriedAlone) {
          if (auto next = try_together({{slot, everything[slot]}}, failure, changes)) return next;
        }
        together[slot] = everything[slot];
      }
      if (members.size() == 1) continue;
      if (auto next = try_together(together, failure, changes)) return next;
    }
    if (groups.size() < 2) continue;
    if (auto next = try_together(everything, failure, changes)) return next;
  }
  return std::nullopt;
}

bool Sketch::repair(Changes& changes, Move move) {
  evaluations_left_ = kEvaluationsPerResize;
  std::optional failure = first_failure(changes);
  while (failure && *failure < skeleton_.calls.size()) failure = get_past(*failure, changes, move);
  return failure.has_value();
}

void Sketch::commit(const Changes& changes) {
  for (const auto& [slot, size] : changes) slots_[slot].in(skeleton_) = size;
  first_failure({});
  types_ = last_types_;
}

bool Sketch::resize(size_t slot, int64_t new_size) {
  const int64_t old_size = size(slot);
  // A size of 1 broadcasts against any other, which would hide the sizes that belong with it.
  // So those are found at another size first.
  if (new_size == 1 && old_size > 1) {
    const int64_t other = old_size == 2 ? 4 : 2;
    Changes companions = {{slot, other}};
    if (repair(companions, {old_size, other})) {
      std::erase_if(companions, [&](auto& change) { return size(change.first) != old_size; });
      for (auto& [companion, moved] : companions) moved = 1;
      if (repair(companions, {old_size, 1})) {
        commit(companions);
        return true;
      }
    }
  }
  Changes changes = {{slot, new_size}};
  if (!repair(changes, {old_size, new_size})) return false;
  commit(changes);
  return true;
}

void Sketch::shrink_all(int64_t limit, std::optional<size_t> except) {
  for (size_t slot = 0; slot < slots_.size() && slots_[slot].in_base; ++slot) {
    if (slot == except || size(slot) <= limit) continue;
    const auto before = std::pair{skeleton_, types_};
    const int64_t kept = except ? size(*except) : 0;
    if (resize(slot, limit) && except && size(*except) != kept) {
      std::tie(skeleton_, types_) = before;
    }
  }
}

Graph Sketch::realise(const Start& start) const {
  Graph graph = graph_;
  for (const auto& slot : slots_) slot.in(graph) = slot.of(skeleton_);
  for (size_t i = 0; i < graph.bases.size(); ++i) {
    Base& base = graph.bases[i];
    const Sizes& old_sizes = graph_.bases[i].sizes;
    if (base.sizes == old_sizes || base.fill.kind != Fill::Kind::stored) continue;
    Sizes starts(old_sizes.size());
    for (int dim = 0; start && dim < std::ssize(starts); ++dim) {
      if (base.sizes[dim] < old_sizes[dim]) {
        starts[dim] = std::min(start(i, dim), old_sizes[dim] - base.sizes[dim]);
      }
    }
    base.fill = tools_.store.block_of(graph_.bases[i], base.sizes, starts);
  }
  keep_indices_in_range(graph);
  return graph;
}

void Sketch::keep_indices_in_range(Graph& graph) const {
  const auto may_index = [](const Base& base) {
    return base.dtype == "int64" || base.dtype == "int32";
  };
  const auto runs = [&](const Graph& trial) {
    return !tools_.evaluator.evaluate(moved_to(trial, "cpu"), {}).failure;
  };
  if (std::ranges::none_of(graph.bases, may_index) || runs(graph)) return;
  std::set<int64_t, std::greater<>> bounds;
  for (const auto& slot : slots_) {
    if (slot.of(graph) < slot.of(graph_)) bounds.insert(std::max<int64_t>(slot.of(graph), 1));
  }
  for (const int64_t bound : bounds) {
    Graph trial = graph;
    for (auto& base : trial.bases) {
      if (!may_index(base) || base.fill.kind != Fill::Kind::stored) continue;
      // By rank, so that distinct indices stay distinct while they can.
      TensorData data = tools_.store.read(base);
      const auto numbers = data.numbers();
      const std::set<long double> distinct(numbers.begin(), numbers.end());
      if (distinct.empty() || *distinct.rbegin() < bound) continue;
      const std::vector<long double> sorted(distinct.begin(), distinct.end());
      for (int64_t i = 0; i < std::ssize(numbers); ++i) {
        data.set(i, (std::ranges::lower_bound(sorted, numbers[i]) - sorted.begin()) % bound);
      }
      base.fill = tools_.store.fill_with(data);
    }
    if (runs(trial)) {
      graph = std::move(trial);
      return;
    }
  }
}

}  // namespace torch_reduce
