#include "minifier/explain/related_sizes.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "minifier/explain/relation_rule.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// A model that was not reduced has too many sizes to try against each other.
constexpr size_t kMostAxesRelated = 24;
constexpr size_t kMostPointsListed = 8;

/// Checks lists of sizes, and keeps the trials.
class PointTrials {
 public:
  PointTrials(const Axes& axes, Experiment& experiment)
      : axes_(axes),
        experiment_(experiment),
        trials_{{axes.present(), {"", Trial::Result::fails}}} {}

  std::vector<std::optional<bool>> check(const std::vector<Sizes>& points) {
    std::vector<Variation> variations;
    for (const Sizes& sizes : points) {
      const auto sketch = axes_.at(sizes);
      variations.push_back({"", sketch ? std::optional(sketch->realise()) : std::nullopt});
    }
    std::vector<std::optional<bool>> results;
    for (const Trial& trial : experiment_.run(variations)) {
      if (trial.result != Trial::Result::invalid) trials_[points[results.size()]] = trial;
      const bool fails = trial.result == Trial::Result::fails;
      results.push_back(fails || trial.result == Trial::Result::passes ? std::optional(fails)
                                                                       : std::nullopt);
    }
    return results;
  }

  /// Those in which no other size has changed, each named by the sizes of the members.
  [[nodiscard]] std::vector<Trial> of(const std::set<size_t>& members) const {
    std::vector<Trial> found;
    for (const auto& [sizes, trial] : trials_) {
      Sizes own;
      Sizes rest = sizes;
      for (const size_t axis : members)
        own.push_back(std::exchange(rest[axis], axes_.present()[axis]));
      if (rest != axes_.present()) continue;
      found.push_back(trial);
      found.back().change = fmt::format("({})", fmt::join(own, ", "));
    }
    return found;
  }

 private:
  const Axes& axes_;
  Experiment& experiment_;
  std::map<Sizes, Trial> trials_;
};

std::set<size_t> members_of(const Relation& relation) {
  std::set<size_t> members = {relation.lead};
  for (const Tie& tie : relation.ties) members.insert(tie.axis);
  return members;
}

std::string relation_in_words(const Relation& relation, const Sizes& sizes) {
  const bool are_equal = std::ranges::all_of(relation.ties, [&](const Tie& tie) {
    return tie.is_fixed && sizes[tie.axis] == sizes[tie.parent];
  });
  return are_equal ? "the sizes must be equal" : "one size must be a multiple of another";
}

std::string points_in_words(const std::vector<Trial>& trials) {
  const auto some = [&](Trial::Result result) {
    auto changes = changes_with(trials, result);
    changes.resize(std::min(changes.size(), kMostPointsListed));
    return in_words(changes);
  };
  return fmt::format("it fails at {}, and passes at {}", some(Trial::Result::fails),
                     some(Trial::Result::passes));
}

}  // namespace

void state_relations(const Axes& axes, std::vector<size_t> pinned, const Sizes& users,
                     Experiment& experiment, std::map<size_t, Condition>& by_axis) {
  if (axes.count() > kMostAxesRelated) return;
  std::vector<std::string> names;
  for (size_t axis = 0; axis < axes.count(); ++axis) {
    names.push_back(axes[axis].name);
    if (!axes[axis].input && axes.present()[axis] > 1) pinned.push_back(axis);
  }
  PointTrials trials(axes, experiment);
  const auto relations = find_relations(
      axes.present(), pinned, [&](const Sizes& sizes) { return trials.check({sizes})[0]; });
  std::multiset<size_t> related;
  for (const Relation& relation : relations) related.merge(members_of(relation));
  for (const size_t axis : related) by_axis.erase(axis);
  for (const Relation& relation : relations) {
    const auto members = members_of(relation);
    RelationRule rule = find_relation_rule(relation, axes.present(), users, names,
                                           [&](auto& points) { return trials.check(points); });
    // What another relation needs of a member would pass for a rule of this one.
    if (std::ranges::any_of(members, [&](size_t axis) { return related.count(axis) > 1; })) {
      rule.whole.clear();
    }
    Sizes at_users = axes.present();
    for (const size_t axis : members) at_users[axis] = users[axis];
    if (rule.needed.empty() && trials.check({at_users})[0] != true) continue;
    std::vector<std::string> own;
    own.reserve(members.size());
    for (const size_t axis : members) own.push_back(names[axis]);
    Condition condition{.factor = "size",
                        .subject = "(" + join(own, ", ") + ")",
                        .matters = true,
                        .trials = trials.of(members),
                        .when = rule.whole.empty() ? rule.needed : rule.whole,
                        .rank = rule.needed.empty() ? Rank::none : Rank::size_rule};
    const auto points = points_in_words(condition.trials);
    if (!rule.whole.empty()) {
      condition.text = fmt::format("fails when {} ({})", rule.whole,
                                   relation_in_words(relation, axes.present()));
    } else if (!rule.needed.empty()) {
      condition.text = fmt::format("fails only when {}, but not always then: of {}, {}",
                                   rule.needed, condition.subject, points);
    } else {
      condition.text =
          fmt::format("{} matter together, by no simple rule: {}", in_words(own), points);
    }
    by_axis[relation.lead] = std::move(condition);
  }
}

}  // namespace torch_reduce
