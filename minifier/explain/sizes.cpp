#include <fmt/format.h>

#include <algorithm>

#include "graph/python/names.h"
#include "minifier/explain/factors.h"
#include "minifier/explain/size_rule.h"
#include "minifier/shapes/sketch.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr int64_t kAffordableElements = 2'000'000;

/// A dim of an input, and the slot that moves it.
struct Axis {
  size_t slot = 0;
  ValueId input = 0;
  size_t dim = 0;
  int64_t step = 1;  // How far the slot must move for the dim to move by 1.
  std::string name;
};

std::string axis_name(const Program& program, ValueId input, size_t dim) {
  const auto rank = std::ssize(program.type(input).sizes);
  return fmt::format("{}.size({})", name_values(program).at(input), int64_t(dim) - rank);
}

std::vector<Axis> find_axes(const Program& program, Toolkit tools) {
  const auto slots = size_slots(program);
  std::vector<Axis> axes;
  std::set<size_t> covered;
  for (const ValueId input : inputs_to_vary(program)) {
    for (size_t slot = 0; slot < slots.size() && slots[slot].in_base; ++slot) {
      if (covered.contains(slot) ||
          program.bases[slots[slot].owner].id != program.base_of(input).id) {
        continue;
      }
      Sketch sketch(program, tools);
      const int64_t size = sketch.size(slot);
      if (!sketch.resize(slot, size * 2) && !sketch.resize(slot, size + 2)) continue;
      const Sizes& was = program.type(input).sizes;
      const auto [before, after] = std::ranges::mismatch(was, sketch.types().at(input).sizes);
      if (before == was.end() || *after <= *before) continue;
      for (size_t other = 0; other < slots.size(); ++other) {
        if (sketch.size(other) != slots[other].of(program)) covered.insert(other);
      }
      const size_t dim = before - was.begin();
      const int64_t step = std::max<int64_t>((sketch.size(slot) - size) / (*after - *before), 1);
      axes.push_back({slot, input, dim, step, axis_name(program, input, dim)});
    }
  }
  return axes;
}

class Sweep {
 public:
  Sweep(const Program& program, Axis axis, Experiment& experiment)
      : program_(program), axis_(std::move(axis)), experiment_(experiment) {}

  [[nodiscard]] int64_t present() const { return program_.type(axis_.input).sizes[axis_.dim]; }

  SizePoints check(const std::set<int64_t>& sizes) {
    std::vector<Variation> variations;
    variations.reserve(sizes.size());
    for (const int64_t size : sizes) {
      variations.push_back({fmt::format("{} == {}", axis_.name, size), resized(size)});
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
      auto program = variations.size() < kMostRetried ? resized(size) : std::nullopt;
      if (!program) continue;
      for (Base& base : program->bases) {
        if (base.fill.kind == Fill::Kind::stored && contains(base.dtype, "float")) {
          base.fill = {Fill::Kind::randn};
        }
      }
      variations.push_back({trial.change, std::move(program)});
    }
    return !changes_with(experiment_.run(variations), Trial::Result::fails).empty();
  }

 private:
  [[nodiscard]] std::optional<Program> resized(int64_t size) const {
    const int64_t elements = program_.input_elements();
    if (elements / std::max<int64_t>(present(), 1) * size > (3 * elements) + kAffordableElements) {
      return std::nullopt;
    }
    Sketch sketch(program_, experiment_.tools());
    const int64_t wanted = sketch.size(axis_.slot) + ((size - present()) * axis_.step);
    if (wanted < 1 || !sketch.resize(axis_.slot, wanted) ||
        sketch.types().at(axis_.input).sizes.at(axis_.dim) != size) {
      return std::nullopt;
    }
    return sketch.realise();
  }

  const Program& program_;
  Axis axis_;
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

Condition rule_of_size(Sweep& sweep, const Axis& axis) {
  sweep.check({sweep.present()});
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
  return condition;
}

}  // namespace

std::vector<Condition> explain_sizes(const Program& program, const std::string& prefix,
                                     Experiment& experiment) {
  std::vector<Condition> conditions;
  for (const Axis& axis : find_axes(program, experiment.tools())) {
    Sweep sweep(program, axis, experiment);
    Condition condition =
        experiment.symptom().is_rounding
            ? error_against_size(sweep, axis, program.type(axis.input).sizes.size())
            : rule_of_size(sweep, axis);
    if (condition.trials.size() < 2) continue;
    if (!prefix.empty()) {
      condition.text = fmt::format("{} [{}]: {}", prefix,
                                   fmt::join(program.type(axis.input).sizes, ", "), condition.text);
      condition.subject = "original " + condition.subject;
    }
    conditions.push_back(std::move(condition));
  }
  return conditions;
}

}  // namespace torch_reduce
