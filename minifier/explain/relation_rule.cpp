#include "minifier/explain/relation_rule.h"

#include <fmt/format.h>

#include <algorithm>

#include "minifier/explain/size_rule.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// Keeps the remainders by 2, 3, 4, 8 and 16.
constexpr int64_t kNeutralStep = 48;

/// What a fault needs of a size that may be any multiple of its parent.
struct Multiple {
  Tie tie;
  SizeRule ratio;
  int64_t least = 0;  // Of the size itself, where the other bounds do not imply it.
};

class RuleFitter {
 public:
  RuleFitter(const Relation& relation, const Sizes& failing, const FailEach& check)
      : relation_(relation), failing_(failing), check_(check), seen_{{failing, true}} {}

  /// Whether breaking any one tie loses the fault, at two sizes of the lead.
  bool needs_each_tie() {
    return std::ranges::all_of(relation_.ties, [&](const Tie& tie) {
      std::vector<Sizes> broken;
      for (const Sizes& sizes : {failing_, with_lead(relation_.other_lead)}) {
        const int64_t parent = sizes[tie.parent];
        for (const int64_t step : {int64_t{1}, int64_t{-1}, kNeutralStep}) {
          if (sizes[tie.axis] + step > 0 && (tie.is_fixed || step % parent != 0)) {
            broken.push_back(relation_.with(sizes, tie.axis, sizes[tie.axis] + step));
          }
        }
      }
      const auto results = visit(broken);
      return std::ranges::count(results, std::optional(true)) == 0;
    });
  }

  /// Whether there are rules for the lead and the multiples that agree with every check.
  bool fit() {
    for (const Tie& tie : relation_.ties) {
      if (tie.is_fixed) continue;
      const auto rule = rule_of_ratio(tie);
      if (!rule) return false;
      multiples_.push_back({tie, *rule});
    }
    const auto rule =
        sweep(failing_[relation_.lead], [&](int64_t lead) { return with_large_multiples(lead); });
    if (!rule) return false;
    lead_ = *rule;
    for (Multiple& multiple : multiples_) {
      find_least(multiple);
      visit(other_pairs(multiple.tie));
    }
    return std::ranges::all_of(seen_,
                               [&](auto& point) { return predicts(point.first) == point.second; });
  }

  [[nodiscard]] std::vector<std::string> ties_in(const std::vector<std::string>& names) const {
    std::vector<std::string> clauses;
    for (const Tie& tie : relation_.ties) {
      const auto& [name, parent] = std::tie(names[tie.axis], names[tie.parent]);
      if (!tie.is_fixed) {
        clauses.push_back(fmt::format("{} % {} == 0", name, parent));
      } else if (ratio_of(tie) == 1) {
        clauses.push_back(fmt::format("{} == {}", parent, name));
      } else {
        clauses.push_back(fmt::format("{} == {} * {}", name, ratio_of(tie), parent));
      }
    }
    return clauses;
  }

  [[nodiscard]] std::vector<std::string> rules_in(const std::vector<std::string>& names) const {
    auto clauses = ties_in(names);
    clauses.push_back(lead_.text(names[relation_.lead], /*with_words=*/false));
    for (const auto& [tie, ratio, least] : multiples_) {
      clauses.push_back(
          ratio.text(names[tie.axis] + " // " + names[tie.parent], /*with_words=*/false));
      if (least > 0) clauses.push_back(fmt::format("{} > {}", names[tie.axis], least - 1));
    }
    std::erase(clauses, "");
    return clauses;
  }

  /// A size of 0 is one that is not known.
  [[nodiscard]] bool has_ties(const Sizes& sizes) const {
    return std::ranges::all_of(relation_.ties, [&](const Tie& tie) {
      if (sizes[tie.axis] <= 0 || sizes[tie.parent] <= 0) return false;
      return tie.is_fixed ? sizes[tie.axis] == ratio_of(tie) * sizes[tie.parent]
                          : sizes[tie.axis] % sizes[tie.parent] == 0;
    });
  }

  [[nodiscard]] bool predicts(const Sizes& sizes) const {
    const auto is_met = [&](const Multiple& multiple) {
      const int64_t size = sizes[multiple.tie.axis];
      return size >= multiple.least && multiple.ratio.fails(size / sizes[multiple.tie.parent]);
    };
    return lead_.fails(sizes[relation_.lead]) && has_ties(sizes) &&
           std::ranges::all_of(multiples_, is_met);
  }

 private:
  [[nodiscard]] int64_t ratio_of(const Tie& tie) const {
    return failing_[tie.axis] / failing_[tie.parent];
  }

  [[nodiscard]] Sizes with_lead(int64_t lead) const {
    return relation_.with(failing_, relation_.lead, lead);
  }

  [[nodiscard]] Sizes with_ratio(const Sizes& sizes, const Tie& tie, int64_t ratio) const {
    return relation_.with(sizes, tie.axis, ratio * sizes[tie.parent]);
  }

  /// So that a bound on a multiple does not pass for one on the lead.
  [[nodiscard]] Sizes with_large_multiples(int64_t lead) const {
    Sizes sizes = with_lead(lead);
    for (const Multiple& multiple : multiples_) {
      const Tie& tie = multiple.tie;
      const int64_t parent = sizes[tie.parent];
      int64_t ratio = std::max(ratio_of(tie), (failing_[tie.axis] + parent - 1) / parent);
      ratio = std::min(ratio, multiple.ratio.most.value_or(ratio));
      while (!multiple.ratio.fails(ratio)) ++ratio;
      sizes = with_ratio(sizes, tie, ratio);
    }
    return sizes;
  }

  std::vector<std::optional<bool>> visit(const std::vector<Sizes>& points) {
    auto results = check_(points);
    for (size_t i = 0; i < points.size(); ++i) {
      if (const auto result = results[i]) seen_[points[i]] = *result;
    }
    return results;
  }

  std::optional<SizeRule> sweep(int64_t failing, const std::function<Sizes(int64_t)>& point_at) {
    return find_size_rule(failing, [&](const std::set<int64_t>& numbers) {
      std::vector<Sizes> points(numbers.size());
      std::ranges::transform(numbers, points.begin(), point_at);
      SizePoints found;
      auto number = numbers.begin();
      for (const auto result : visit(points)) {
        if (result) found[*number] = *result;
        ++number;
      }
      return found;
    });
  }

  /// With a parent as large as the multiple is now, so that a bound on the multiple does not show.
  std::optional<SizeRule> rule_of_ratio(const Tie& tie) {
    int64_t factor = 1;
    while (factor < ratio_of(tie) || factor % 3 == 0 || failing_[tie.parent] * factor == 1) {
      factor += 4;
    }
    Sizes sizes = with_lead(failing_[relation_.lead] * factor);
    if (visit({sizes})[0] != true) sizes = failing_;
    return sweep(ratio_of(tie), [&](int64_t ratio) { return with_ratio(sizes, tie, ratio); });
  }

  /// Bisects among the smaller sizes of the multiple that the other rules allow.
  void find_least(Multiple& multiple) {
    const Tie& tie = multiple.tie;
    const int64_t present = failing_[tie.axis];
    std::map<int64_t, Sizes> allowed;
    for (int64_t lead = 1; lead < present; ++lead) {
      if (!lead_.fails(lead)) continue;
      const Sizes sizes = with_large_multiples(lead);
      for (int64_t ratio = 1; ratio * sizes[tie.parent] < present; ++ratio) {
        if (multiple.ratio.fails(ratio) && !allowed.contains(ratio * sizes[tie.parent])) {
          allowed.emplace(ratio * sizes[tie.parent], with_ratio(sizes, tie, ratio));
        }
      }
    }
    const auto least = std::ranges::partition_point(
        allowed, [&](const auto& entry) { return !visit({entry.second})[0].value_or(true); });
    if (least != allowed.begin()) multiple.least = least == allowed.end() ? present : least->first;
  }

  /// Each rule was fitted with the other size held, so these change both.
  [[nodiscard]] std::vector<Sizes> other_pairs(const Tie& tie) const {
    const int64_t lead = failing_[relation_.lead];
    const int64_t ratio = ratio_of(tie);
    return {with_ratio(with_lead(lead + 1), tie, ratio + 1),
            with_ratio(with_lead(lead + 2), tie, ratio + 3),
            with_ratio(with_lead(lead * 2), tie, ratio + 2),
            with_ratio(with_lead(lead + 3), tie, ratio * 2)};
  }

  const Relation& relation_;
  const Sizes& failing_;
  const FailEach& check_;
  std::map<Sizes, bool> seen_;
  SizeRule lead_;
  std::vector<Multiple> multiples_;
};

}  // namespace

RelationRule find_relation_rule(const Relation& relation, const Sizes& failing, const Sizes& users,
                                const std::vector<std::string>& names, const FailEach& check) {
  RuleFitter fitter(relation, failing, check);
  if (!fitter.has_ties(users) || !fitter.needs_each_tie()) return {};
  return {join(fitter.ties_in(names), " and "),
          fitter.fit() && fitter.predicts(users) ? join(fitter.rules_in(names), " and ") : ""};
}

}  // namespace torch_reduce
