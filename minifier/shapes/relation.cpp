#include "minifier/shapes/relation.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace torch_reduce {
namespace {

using Group = std::vector<size_t>;

class RelationFinder {
 public:
  RelationFinder(const Sizes& sizes, const FailsAt& fails) : sizes_(sizes), fails_(fails) {}

  [[nodiscard]] std::optional<Relation> led_by(size_t lead) const {
    Group all(sizes_.size());
    std::iota(all.begin(), all.end(), 0);
    const Group others = multiples_of(lead, all);
    if (others.empty()) return std::nullopt;
    bool tries_each = true;
    for (const int64_t size : sizes_to_try(lead, others)) {
      const auto alone = fails_with(lead, size, {});
      if (alone == true && !divides_any(size, others)) return std::nullopt;
      if (alone != false) continue;
      if (const auto followers = followers_of(lead, size, others, tries_each)) {
        Relation relation{.lead = lead, .other_lead = size};
        add_ties(lead, *followers, relation.ties);
        return relation;
      }
      tries_each = false;
    }
    return std::nullopt;
  }

 private:
  /// The smallest first.
  [[nodiscard]] Group multiples_of(size_t axis, Group among) const {
    std::erase_if(among, [&](size_t other) {
      return other == axis || sizes_[other] == 0 || sizes_[other] % sizes_[axis] != 0;
    });
    std::ranges::stable_sort(among, {}, [&](size_t other) { return sizes_[other]; });
    return among;
  }

  [[nodiscard]] bool divides_any(int64_t size, const Group& axes) const {
    return std::ranges::any_of(axes, [&](size_t axis) { return sizes_[axis] % size == 0; });
  }

  /// An odd multiple is above the same thresholds, and leaves the same vectors unfilled. The rest
  /// are for a size that cannot grow so much, or a fault that ends at some size.
  [[nodiscard]] Sizes sizes_to_try(size_t lead, const Group& others) const {
    const int64_t size = sizes_[lead];
    int64_t factor = 5;
    while (divides_any(size * factor, others)) factor += 2;
    Sizes sizes;
    for (const int64_t other : {size * factor, size * 2, size + 1, size / 2, size - 1}) {
      if (other > 0 && std::ranges::count(sizes, other) == 0) sizes.push_back(other);
    }
    return sizes;
  }

  [[nodiscard]] std::optional<bool> fails_with(size_t axis, int64_t size,
                                               const Group& followers) const {
    Sizes sizes = sizes_;
    sizes[axis] = size;
    for (const size_t follower : followers)
      sizes[follower] = sizes_[follower] / sizes_[axis] * size;
    return fails_(sizes);
  }

  /// The fewest of `others` with which the fault shows at that size. Without any it does not.
  [[nodiscard]] std::optional<Group> followers_of(size_t axis, int64_t size, const Group& others,
                                                  bool tries_each) const {
    if (others.empty()) return std::nullopt;
    if (fails_with(axis, size, others) == true) {
      Group needed = others;
      for (const size_t other : others) {
        Group fewer = needed;
        std::erase(fewer, other);
        if (!fewer.empty() && fails_with(axis, size, fewer) == true) needed = fewer;
      }
      return needed;
    }
    // One of the others may have to stay as it is, for a reason of its own.
    for (const size_t other : tries_each&& others.size() > 1 ? others : Group{}) {
      if (fails_with(axis, size, {other}) == true) return Group{other};
    }
    return std::nullopt;
  }

  /// If the axis can be another multiple of its parent, those of `others` that must follow it.
  [[nodiscard]] std::optional<Group> freedom_of(size_t axis, size_t parent,
                                                const Group& others) const {
    for (const int64_t size : {sizes_[axis] + sizes_[parent], sizes_[axis] * 5}) {
      if (fails_with(axis, size, {}) == true) return Group{};
      if (auto followers = followers_of(axis, size, multiples_of(axis, others), false)) {
        return followers;
      }
    }
    return std::nullopt;
  }

  void add_ties(size_t parent, Group open, std::vector<Tie>& ties) const {
    while (!open.empty()) {
      const size_t axis = open.front();
      open.erase(open.begin());
      const auto followers = freedom_of(axis, parent, open);
      ties.push_back({axis, parent, !followers});
      if (!followers) continue;
      for (const size_t follower : *followers) std::erase(open, follower);
      add_ties(axis, *followers, ties);
    }
  }

  const Sizes& sizes_;
  const FailsAt& fails_;
};

}  // namespace

Sizes Relation::with(Sizes sizes, size_t axis, int64_t size) const {
  const Sizes before = sizes;
  sizes[axis] = size;
  for (const Tie& tie : ties) {
    if (tie.axis == axis || sizes[tie.parent] == before[tie.parent]) continue;
    sizes[tie.axis] = before[tie.axis] / before[tie.parent] * sizes[tie.parent];
  }
  return sizes;
}

std::vector<Relation> find_relations(const Sizes& failing, std::vector<size_t> leads,
                                     const FailsAt& fails) {
  std::ranges::stable_sort(leads, {}, [&](size_t axis) { return failing[axis]; });
  const RelationFinder finder(failing, fails);
  std::vector<Relation> relations;
  std::set<size_t> tied;
  for (const size_t lead : leads) {
    if (failing[lead] == 0 || tied.contains(lead)) continue;
    const auto relation = finder.led_by(lead);
    if (!relation) continue;
    for (const Tie& tie : relation->ties) tied.insert(tie.axis);
    relations.push_back(*relation);
  }
  return relations;
}

}  // namespace torch_reduce
