// Finds a result that goes wrong once it leaves the range of a narrower type.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/python/names.h"
#include "minifier/editing/rewrite.h"
#include "minifier/explain/factors.h"

namespace torch_reduce {
namespace {

struct Limit {
  double value;
  const char* words;
  bool is_of_integers;
};

constexpr std::array kLimits = {Limit{0x1p15, "2**15", true}, Limit{0x1p24, "2**24", true},
                                Limit{0x1p31, "2**31", true}, Limit{0x1p53, "2**53", true},
                                Limit{65504, "65504, the largest float16", false}};
/// They narrow a factor between 2**-64 and 1 down to 1%.
constexpr int kHalvings = 12;

/// The graph with one of its numbers, or one input, multiplied by a factor.
using Scaling = std::function<Graph(double factor)>;

double number_in(const Argument& argument) {
  if (const auto* integer = argument.as<int64_t>()) return static_cast<double>(*integer);
  return argument.as<double>() != nullptr ? *argument.as<double>() : 0;
}

/// Those of numbers that are small already are left out, as axes and sizes mostly are.
std::vector<Scaling> scalings_before(const Graph& graph, size_t end, const Store& store) {
  constexpr double kSmall = 128;
  std::vector<Scaling> scalings;
  for (size_t call = graph.first_op(); call < end; ++call) {
    for (size_t i = 0; i < graph.calls[call].arguments.size(); ++i) {
      const double number = number_in(graph.calls[call].arguments[i]);
      if (!std::isfinite(number) || std::abs(number) < kSmall) continue;
      scalings.emplace_back([&graph, call, i, number](double factor) {
        Graph scaled = graph;
        Argument& argument = scaled.calls[call].arguments[i];
        argument = argument.as<double>() != nullptr
                       ? Argument{number * factor}
                       : Argument{static_cast<int64_t>(std::llround(number * factor))};
        return scaled;
      });
    }
  }
  for (size_t i = 0; i < graph.bases.size(); ++i) {
    const Dtype& dtype = dtype_named(graph.bases[i].dtype);
    if (!dtype.is_real()) continue;
    scalings.emplace_back([&graph, &store, &dtype, i](double factor) {
      Graph scaled = graph;
      Fill& fill = scaled.bases[i].fill;
      for (double* number : {&fill.low, &fill.high}) {
        *number = dtype.is_inexact() ? *number * factor : std::ceil(*number * factor);
      }
      if (fill.kind != Fill::Kind::stored) return scaled;
      TensorData data = store.read(scaled.bases[i]);
      for (int64_t at = 0; at < data.size(); ++at) data.set(at, data.get(at) * factor);
      fill = store.fill_with(data);
      return scaled;
    });
  }
  return scalings;
}

/// Variations in which the probed value is just below the limit and just above. No step compiles.
std::vector<Variation> around(const Limit& limit, const Scaling& scaled, Probe probe,
                              Toolkit tools) {
  const auto peak_at = [&](double exponent) {
    return range_of(scaled(std::exp2(exponent)), probe, tools).value_or(Range{}).peak();
  };
  double below = -64;
  double above = 0;
  if (peak_at(below) >= limit.value) return {};
  for (int step = 0; step < kHalvings; ++step) {
    const double middle = (below + above) / 2;
    (peak_at(middle) < limit.value ? below : above) = middle;
  }
  // Otherwise the work has gone, and not only the excess.
  if (peak_at(below) < limit.value / 2) return {};
  std::vector<Variation> sides;
  for (const double exponent : {below, above}) {
    sides.push_back({fmt::format("{:.0f}", peak_at(exponent)), scaled(std::exp2(exponent))});
  }
  return sides;
}

std::optional<Condition> ask_about(const Limit& limit, const Graph& graph, size_t call,
                                   Experiment& experiment) {
  const Probe probe{graph.calls[call].defined().front(), call + 1};
  for (const Scaling& scaled : scalings_before(graph, call + 1, experiment.tools().store)) {
    const auto trials = experiment.run(around(limit, scaled, probe, experiment.tools()));
    if (trials.empty()) continue;
    if (trials[0].result != Trial::Result::passes || trials[1].result != Trial::Result::fails)
      break;
    const auto name = name_values(graph).at(probe.value);
    const auto when = fmt::format("the result of {} exceeds {}", name, limit.words);
    return Condition{.factor = "value",
                     .subject = "the result of " + name,
                     .text = fmt::format("fails when {}: {} passes and {} fails", when,
                                         trials[0].change, trials[1].change),
                     .matters = true,
                     .trials = trials,
                     .when = when,
                     .rank = Rank::limit,
                     .call = call};
  }
  return std::nullopt;
}

}  // namespace

std::vector<Condition> explain_limits(const Graph& graph, Experiment& experiment) {
  std::vector<Condition> conditions;
  for (const Limit& limit : kLimits) {
    for (size_t call = graph.first_op(); call < graph.calls.size(); ++call) {
      const auto results = graph.calls[call].defined();
      const UsersTensor* users = experiment.users().result_of(graph.calls[call]);
      if (results.empty() || users == nullptr ||
          users->range.value_or(Range{}).peak() < limit.value ||
          dtype_named(users->type.dtype).is_integer() != limit.is_of_integers) {
        continue;
      }
      const auto range = range_of(graph, {results.front(), call + 1}, experiment.tools());
      if (!range || range->peak() < limit.value) continue;
      if (auto found = ask_about(limit, graph, call, experiment)) return {std::move(*found)};
      break;  // Later results only inherit the excess.
    }
  }
  return conditions;
}

}  // namespace torch_reduce
