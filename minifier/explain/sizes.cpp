#include <fmt/format.h>

#include <algorithm>

#include "minifier/explain/factors.h"
#include "minifier/explain/related_sizes.h"
#include "minifier/explain/size_rule.h"
#include "support/side_by_side.h"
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

  /// In a larger tensor, recorded values repeat and a range grows, and that alone can hide a fault.
  /// This is whether sizes beyond the last failing one fail after all, with new values.
  bool is_bounded_by_values() {
    constexpr size_t kMostRetried = 3;
    std::vector<Variation> variations;
    for (const auto& [size, trial] : trials_) {
      if (trial.result == Trial::Result::fails) variations.clear();
      if (trial.result != Trial::Result::passes || size < present()) continue;
      auto graph = variations.size() < kMostRetried ? resized(size) : std::nullopt;
      if (!graph) continue;
      for (Base& base : graph->bases) {
        const auto kind = base.fill.kind;
        if ((kind == Fill::Kind::stored || kind == Fill::Kind::arange) &&
            contains(base.dtype, "float")) {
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

/// `users` are the sizes that the user's call has there.
SizeCondition rule_of_size(Sweep& sweep, const Axis& axis, const Sizes& users) {
  if (sweep.check({sweep.present()}).empty()) return {};
  auto rule = find_size_rule(sweep.present(), [&](auto& sizes) { return sweep.check(sizes); });
  const bool needs_values = rule && sweep.is_bounded_by_values();
  if (needs_values) rule.reset();
  const bool is_pinned = rule ? rule->most.has_value() : !needs_values;
  // Most faults need some work to get wrong, so to pass at 1 is no trigger.
  if (rule && rule->least == 2 && !rule->most && rule->modulus == 1) rule->least.reset();
  const bool matters = !rule || !rule->is_everything();
  const auto is_met = [&](int64_t size) {
    return rule ? rule->fails(size) : sweep.check({size})[size];
  };
  if (matters && (users.empty() || !std::ranges::all_of(users, is_met))) return {{}, is_pinned};
  Condition condition{"size", axis.name, "", matters, sweep.trials()};
  const auto failing = sweep.sizes_that(Trial::Result::fails);
  if (!rule) {
    condition.text = fmt::format(
        "{} {}: it fails at {}, and passes at {}", axis.name,
        needs_values ? "matters only together with the values" : "follows no simple rule", failing,
        sweep.sizes_that(Trial::Result::passes));
  } else if (condition.matters) {
    condition.text = "fails when " + rule->text(axis.name);
    condition.when = rule->text(axis.name, /*with_words=*/false);
    condition.rank = rule->most == 1 ? Rank::several : Rank::size_rule;
  } else {
    condition.text = fmt::format("{} does not matter: it fails at {}", axis.name, failing);
  }
  condition.text += growth_of_error(condition.trials);
  return {condition, is_pinned};
}

/// One for each axis, or 0 where it is not known.
Sizes users_sizes(const Graph& graph, const Axes& axes, const UsersCall& users) {
  const auto slots = size_slots(graph);
  Sizes sizes(axes.count());
  for (size_t index = 0; index < axes.count(); ++index) {
    if (const auto input = axes[index].input) {
      const Sizes found = users.sizes_for(graph, *input, axes[index].dim);
      if (found.size() == 1) sizes[index] = found[0];
      continue;
    }
    const SizeSlot& slot = slots.at(axes[index].slot);
    const Argument* argument = users.argument_of(graph.calls[slot.owner], slot.argument);
    const auto* list = argument != nullptr ? argument->as<List>() : nullptr;
    if (list != nullptr && slot.item >= 0 && slot.item < std::ssize(*list)) {
      argument = &(*list)[slot.item];
    }
    if (argument != nullptr && argument->as<int64_t>() != nullptr) {
      sizes[index] = *argument->as<int64_t>();
    }
  }
  return sizes;
}

}  // namespace

std::vector<Condition> explain_sizes(const Graph& graph, Experiment& experiment) {
  const Axes axes(graph, inputs_to_vary(graph), experiment.tools());
  std::vector<SizeCondition> found(axes.count());
  side_by_side(axes.count(), experiment.jobs(), [&](size_t index) {
    const Axis& axis = axes[index];
    if (!axis.input) return;
    const Sizes& sizes = graph.type(*axis.input).sizes;
    Sweep sweep(axes, index, experiment);
    auto condition =
        experiment.symptom().is_rounding
            ? SizeCondition{error_against_size(sweep, axis, sizes.size())}
            : rule_of_size(sweep, axis, experiment.users().sizes_for(graph, *axis.input, axis.dim));
    if (sweep.trials().size() >= 2) found[index] = std::move(condition);
  });
  std::map<size_t, Condition> by_axis;
  std::vector<size_t> pinned;
  for (size_t index = 0; index < axes.count(); ++index) {
    auto& [condition, is_pinned] = found[index];
    if (is_pinned) pinned.push_back(index);
    if (!condition.trials.empty()) by_axis[index] = std::move(condition);
  }
  if (!experiment.symptom().is_rounding) {
    state_relations(axes, pinned, users_sizes(graph, axes, experiment.users()), experiment,
                    by_axis);
  }
  std::vector<Condition> conditions;
  conditions.reserve(by_axis.size());
  for (auto& [index, condition] : by_axis) conditions.push_back(std::move(condition));
  // The higher a threshold, the more it tells.
  std::ranges::stable_sort(conditions, std::greater{}, [](const Condition& condition) {
    const auto first = std::ranges::find(condition.trials, Trial::Result::fails, &Trial::result);
    return first == condition.trials.end() ? 0 : first->size.value_or(0);
  });
  return conditions;
}

}  // namespace torch_reduce
