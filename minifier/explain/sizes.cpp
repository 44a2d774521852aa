#include <fmt/format.h>

#include <algorithm>

#include "minifier/explain/factors.h"
#include "minifier/explain/related_sizes.h"
#include "minifier/explain/size_rule.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

class Sweep {
 public:
  Sweep(const Axes& axes, size_t axis, Experiment& experiment)
      : axes_(axes), axis_(axis), experiment_(experiment) {}

  [[nodiscard]] int64_t present() const { return axes_.present()[axis_]; }

  SizePoints check(const std::set<int64_t>& sizes) {
    std::vector<Variation> variations;
    variations.reserve(sizes.size());
    for (const int64_t size : sizes) {
      variations.push_back({fmt::format("{} == {}", axes_[axis_].name, size), resized(size)});
    }
    SizePoints points;
    auto size = sizes.begin();
    for (Trial& trial : experiment_.run(variations)) {
      trial.size = *size;
      if (trial.result == Trial::Result::fails) points[*size] = true;
      if (trial.result == Trial::Result::passes) points[*size] = false;
      if (trial.result != Trial::Result::invalid) trials_[*size] = std::move(trial);
      ++size;
    }
    return points;
  }

  [[nodiscard]] std::vector<Trial> trials() const {
    std::vector<Trial> trials;
    trials.reserve(trials_.size());
    for (const auto& [size, trial] : trials_) trials.push_back(trial);
    return trials;
  }

  [[nodiscard]] std::string sizes_that(Trial::Result result) const {
    std::vector<std::string> sizes;
    for (const auto& [size, trial] : trials_) {
      if (trial.result == result) sizes.push_back(std::to_string(size));
    }
    return in_words(sizes);
  }

  /// Recorded values repeat in a larger tensor, and that alone can hide a fault. This is whether
  /// sizes beyond the last failing one fail after all, with new values.
  bool is_bounded_by_values() {
    constexpr size_t kMostRetried = 3;
    std::vector<Variation> variations;
    for (const auto& [size, trial] : trials_) {
      if (trial.result == Trial::Result::fails) variations.clear();
      if (trial.result != Trial::Result::passes || size < present()) continue;
      auto graph = variations.size() < kMostRetried ? resized(size) : std::nullopt;
      if (!graph) continue;
      for (Base& base : graph->bases) {
        if (base.fill.kind == Fill::Kind::stored && contains(base.dtype, "float")) {
          base.fill = {Fill::Kind::randn};
        }
      }
      variations.push_back({trial.change, std::move(graph)});
    }
    return !changes_with(experiment_.run(variations), Trial::Result::fails).empty();
  }

 private:
  [[nodiscard]] std::optional<Graph> resized(int64_t size) const {
    const auto sketch = axes_.with(axis_, size);
    return sketch ? std::optional(sketch->realise()) : std::nullopt;
  }

  const Axes& axes_;
  size_t axis_;
  Experiment& experiment_;
  std::map<int64_t, Trial> trials_;
};

std::string growth_of_error(std::vector<Trial> trials) {
  std::erase_if(trials, [](const Trial& trial) { return trial.result != Trial::Result::fails; });
  if (trials.size() < 3 || trials.front().difference <= 0 ||
      trials.back().difference < 4 * trials.front().difference ||
      !std::ranges::is_sorted(trials, {}, &Trial::difference)) {
    return "";
  }
  return fmt::format("; the error is {:.3g} at size {}, and {:.3g} at size {}",
                     trials.front().difference, trials.front().size.value_or(0),
                     trials.back().difference, trials.back().size.value_or(0));
}

/// Rounding has no threshold to find, only a trend.
Condition error_against_size(Sweep& sweep, const Axis& axis, size_t rank) {
  const int64_t size = sweep.present();
  std::set<int64_t> sizes = {size / 8, size / 4, size / 2, size, size * 2};
  if (size < 8) sizes.insert({size * 4, size * 16});
  sizes.erase(0);
  sweep.check(sizes);
  std::vector<std::string> points;
  for (const auto& trial : sweep.trials()) {
    points.push_back(fmt::format("{:.1e} at {}", trial.difference, trial.size.value_or(0)));
  }
  const auto* meaning = axis.dim == 2 ? " (height)" : " (width)";
  return {"size", axis.name,
          fmt::format("the error against {}{}: {}", axis.name,
                      rank == 4 && axis.dim >= 2 ? meaning : "", join(points, ", ")),
          true, sweep.trials()};
}

struct SizeCondition {
  Condition condition;
  /// The fault ends as the size grows, so another size may have to grow with it.
  bool is_pinned = false;
};

SizeCondition rule_of_size(Sweep& sweep, const Axis& axis) {
  // At the original sizes, a graph may show the fault only in another way.
  if (sweep.check({sweep.present()}).empty()) return {};
  auto rule = find_size_rule(sweep.present(), [&](auto& sizes) { return sweep.check(sizes); });
  const bool needs_values = rule && sweep.is_bounded_by_values();
  if (needs_values) rule.reset();
  Condition condition{"size", axis.name, "", !rule || !rule->is_everything(), sweep.trials()};
  const auto failing = sweep.sizes_that(Trial::Result::fails);
  if (!rule) {
    condition.text = fmt::format(
        "{} {}: it fails at {}, and passes at {}", axis.name,
        needs_values ? "matters only together with the values" : "follows no simple rule", failing,
        sweep.sizes_that(Trial::Result::passes));
  } else if (condition.matters) {
    condition.text = "fails when " + rule->text(axis.name);
    condition.when = rule->text(axis.name, /*with_words=*/false);
  } else {
    condition.text = fmt::format("{} does not matter: it fails at {}", axis.name, failing);
  }
  condition.text += growth_of_error(condition.trials);
  return {condition, rule ? rule->most.has_value() : !needs_values};
}

}  // namespace

std::vector<Condition> explain_sizes(const Graph& graph, const std::string& prefix,
                                     Experiment& experiment) {
  const Axes axes(graph, inputs_to_vary(graph), experiment.tools());
  std::map<size_t, Condition> by_axis;
  std::vector<size_t> pinned;
  for (size_t index = 0; index < axes.count(); ++index) {
    const Axis& axis = axes[index];
    if (!axis.input) continue;
    const Sizes& sizes = graph.type(*axis.input).sizes;
    Sweep sweep(axes, index, experiment);
    auto [condition, is_pinned] = experiment.symptom().is_rounding
                                      ? SizeCondition{error_against_size(sweep, axis, sizes.size())}
                                      : rule_of_size(sweep, axis);
    if (condition.trials.size() < 2) continue;
    if (is_pinned) pinned.push_back(index);
    if (!prefix.empty()) {
      condition.text = fmt::format("{} [{}]: {}", prefix, fmt::join(sizes, ", "), condition.text);
      condition.subject = "original " + condition.subject;
    }
    by_axis[index] = std::move(condition);
  }
  if (prefix.empty() && !experiment.symptom().is_rounding) {
    state_relations(axes, pinned, experiment, by_axis);
  }
  std::vector<Condition> conditions;
  conditions.reserve(by_axis.size());
  for (auto& [index, condition] : by_axis) conditions.push_back(std::move(condition));
  return conditions;
}

}  // namespace torch_reduce
