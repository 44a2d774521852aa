// A segment's share is what the outputs gain in error when float64 takes over after it, and not
// before it. These gains add up to the whole error, whatever the ops are.

#include <algorithm>
#include <numeric>

#include "graph/dead_code.h"
#include "graph/python/printer.h"
#include "minifier/rounding/rounding.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

// Each segment costs half a run in float64, for each side.
constexpr size_t kMostSingleCalls = 96;
constexpr size_t kMostCoarseSegments = 48;
constexpr size_t kMostFineSegments = 32;
constexpr size_t kMostRefined = 3;
constexpr double kLeastShareToRefine = 0.05;
constexpr double kLeastShareOfCast = 0.1;

/// The indices of the calls with which segments begin, and then the number of calls.
using Bounds = std::set<size_t>;

class Segmenter {
 public:
  Segmenter(const Graph& graph, const Store& store)
      : graph_(graph), statements_(to_python_statements(graph, store).calls) {
    for (const ValueId input : graph.inputs()) constant_.insert(graph.type(input).storage);
    for (size_t i = graph.first_op(); i < graph.calls.size(); ++i) {
      const Call& call = graph.calls[i];
      for (const ValueId value : call.defined()) made_by_[value] = i;
      for (const ValueId value : call.operands()) last_use_[value] = i;
      for (const ValueId value : changed_by(call)) {
        writes_[graph.type(value).storage].insert(i);
        constant_.erase(graph.type(value).storage);
      }
      if (!is_view(call)) computing_.push_back(i);
    }
    for (const ValueId output : graph.outputs) last_use_[output] = graph.calls.size();
  }

  /// The calls in that range that are more than views.
  [[nodiscard]] std::vector<size_t> computing(size_t begin, size_t end) const {
    return {std::ranges::lower_bound(computing_, begin), std::ranges::lower_bound(computing_, end)};
  }

  /// At most that many bounds inside the range, between the outermost modules first.
  void divide(size_t begin, size_t end, size_t most, Bounds& bounds) const {
    const auto calls = computing(begin, end);
    std::map<size_t, std::vector<size_t>> by_depth;
    for (size_t i = 1; i < calls.size(); ++i) {
      const std::string& before = graph_.calls[calls[i - 1]].origin.module;
      const std::string& after = graph_.calls[calls[i]].origin.module;
      const size_t depth =
          before == after ? SIZE_MAX : split(common_module(before, after), '.').size();
      if (can_resume_at(calls[i - 1] + 1)) by_depth[depth].push_back(calls[i - 1] + 1);
    }
    size_t room = most;
    for (const auto& [depth, level] : by_depth) {
      const size_t count = std::min(room, level.size());
      if (count < level.size() && room < most * 3 / 4) return;
      for (size_t i = 0; i < count; ++i) bounds.insert(level[i * level.size() / count]);
      room -= count;
    }
  }

  /// With the graph that also returns each state.
  [[nodiscard]] std::pair<Graph, RoundingRequest> request_for(const Bounds& bounds) const {
    RoundingRequest request{.inputs = graph_.inputs(), .outputs = graph_.outputs};
    for (const auto& definition : graph_.definitions) {
      request.definitions += definition.python + "\n";
    }
    Graph exposed = graph_;
    exposed.calls.resize(graph_.first_op());
    ValueId unused = graph_.unused_id();
    std::map<std::pair<ValueId, size_t>, size_t> copies;  // By the value and the writes to it.
    for (size_t i = graph_.first_op(); i < graph_.calls.size(); ++i) {
      if (bounds.contains(i)) request.segments.emplace_back();
      const Call& call = exposed.calls.emplace_back(graph_.calls[i]);
      (is_view(call) && is_constant(call.defined()[0]) ? request.views_of_inputs
                                                       : request.segments.back().statements)
          .push_back(statements_[i].code);
      if (!bounds.contains(i + 1)) continue;
      for (const ValueId value : state_at(i + 1)) {
        const auto [copy, is_new] =
            copies.try_emplace({value, writes_before(value, i + 1)}, exposed.outputs.size());
        request.segments.back().state.emplace_back(value, copy->second);
        if (!is_new) continue;
        // A fused kernel keeps halves in float32, and to store one would round it.
        const Dtype& dtype = dtype_named(graph_.type(value).dtype);
        const bool is_half = dtype.is_inexact() && dtype.bytes == 2;
        exposed.calls.push_back(
            cast_call(value, unused, is_half ? "float32" : std::string(dtype.name)));
        exposed.outputs.push_back(unused++);
      }
    }
    return {exposed, request};
  }

 private:
  [[nodiscard]] bool is_view(const Call& call) const {
    const auto operands = call.operands();
    const auto results = call.defined();
    return changed_by(call).empty() && !operands.empty() && !results.empty() &&
           graph_.type(results[0]).storage == graph_.type(operands[0]).storage;
  }

  [[nodiscard]] bool is_constant(ValueId value) const {
    return constant_.contains(graph_.type(value).storage);
  }

  [[nodiscard]] size_t writes_before(ValueId value, size_t call) const {
    const auto writes = writes_.find(graph_.type(value).storage);
    if (writes == writes_.end()) return 0;
    return std::distance(writes->second.begin(), writes->second.lower_bound(call));
  }

  /// What the calls from that one on need of the earlier ones, the latest last.
  [[nodiscard]] std::vector<ValueId> state_at(size_t call) const {
    std::set<std::pair<size_t, ValueId>> live;
    for (const auto& [value, last_use] : last_use_) {
      const auto maker = made_by_.find(value);
      const size_t made = maker == made_by_.end() ? 0 : maker->second + 1;
      if (last_use >= call && made <= call && !is_constant(value)) live.emplace(made, value);
    }
    std::vector<ValueId> values;
    values.reserve(live.size());
    for (const auto& [made, value] : live) values.push_back(value);
    return values;
  }

  /// Copies share no memory, so a later write to one would not reach the other.
  [[nodiscard]] bool can_resume_at(size_t call) const {
    std::set<int> storages;
    return std::ranges::all_of(state_at(call), [&](ValueId value) {
      return storages.insert(graph_.type(value).storage).second ||
             writes_before(value, call) == writes_before(value, graph_.calls.size());
    });
  }

  const Graph& graph_;
  std::vector<PythonStatement> statements_;
  std::vector<size_t> computing_;
  std::set<int> constant_;                  // The storages of inputs that no call changes.
  std::map<int, std::set<size_t>> writes_;  // The calls, by storage.
  std::map<ValueId, size_t> made_by_, last_use_;
};

/// Empty if the call is no cast of floats to fewer bits.
std::string narrower_dtype(const Graph& graph, const Call& call) {
  const std::string name = call.op->base_name();
  if (name != "to" && name != "_to_copy" && name != "type_as") return "";
  const Dtype& from = dtype_named(graph.type(call.operands().at(0)).dtype);
  const Dtype& to = dtype_named(graph.type(call.defined().at(0)).dtype);
  return from.is_inexact() && to.is_inexact() && to.bytes < from.bytes ? std::string(to.name) : "";
}

RoundingRow row_of(const Graph& graph, const std::vector<size_t>& calls, SegmentErrors errors) {
  const Call& last = graph.calls[calls.back()];
  RoundingRow row{.origin = last.origin, .errors = errors};
  if (calls.size() == 1) {
    row.op = last.op->base_name();
    if (errors.is_left_out && errors.eager.share >= kLeastShareOfCast) {
      row.dropped_cast = narrower_dtype(graph, last);
    }
    return row;
  }
  for (const size_t call : calls) {
    row.origin = {common_module(row.origin.module, graph.calls[call].origin.module)};
  }
  return row;
}

std::vector<RoundingRow> merged_by_module(const std::vector<RoundingRow>& rows) {
  std::vector<RoundingRow> merged;
  double largest = 0;  // Of the segments of the last row.
  for (RoundingRow row : rows) {
    const bool goes_on = !merged.empty() && !row.origin.module.empty() &&
                         merged.back().origin.module == row.origin.module &&
                         merged.back().dropped_cast.empty() && row.dropped_cast.empty();
    const double own = row.errors.share;
    if (goes_on) {
      const RoundingRow before = merged.back();
      merged.pop_back();
      row.errors.share += before.errors.share;
      row.errors.eager.share += before.errors.eager.share;
      if (auto& compiled = row.errors.compiled) {
        compiled->share += before.errors.compiled.value().share;
      }
      if (largest >= own) std::tie(row.op, row.origin) = std::tie(before.op, before.origin);
    }
    largest = goes_on ? std::max(largest, own) : own;
    merged.push_back(std::move(row));
  }
  return merged;
}

}  // namespace

bool lies_in(const std::string& module, const std::string& outer) {
  return outer.empty() || module == outer || module.starts_with(outer + ".");
}

std::string common_module(const std::string& one, const std::string& other) {
  auto parts = split(one, '.');
  while (!lies_in(other, join(parts, "."))) parts.pop_back();
  return join(parts, ".");
}

std::vector<RoundingRow> rounding_rows(const Graph& graph, bool compiles, Toolkit tools,
                                       const MeasureRounding& measure) {
  const Segmenter segmenter(graph, tools.store);
  const size_t begin = graph.first_op();
  const size_t end = graph.calls.size();
  Bounds bounds = {begin, end};
  const auto measured = [&](bool with_compiler) {
    auto [exposed, request] = segmenter.request_for(bounds);
    request.compiles = with_compiler;
    const auto typed = tools.evaluator.typed(std::move(exposed));
    if (!typed) throw Error("its intermediate results cannot be kept");
    return measure(*typed, request);
  };

  const size_t count = segmenter.computing(begin, end).size();
  if (count == 0) return {};
  segmenter.divide(begin, end, count <= kMostSingleCalls ? count : kMostCoarseSegments, bounds);
  if (count > kMostSingleCalls) {
    const auto coarse = measured(false);
    const std::vector starts(bounds.begin(), bounds.end());
    std::vector<size_t> order(coarse.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{},
                             [&](size_t i) { return coarse[i].eager.share; });
    order.resize(std::min(order.size(), kMostRefined));
    for (const size_t i : order) {
      if (coarse[i].eager.share < kLeastShareToRefine) break;
      segmenter.divide(starts[i], starts[i + 1], kMostFineSegments, bounds);
    }
  }

  const auto errors = measured(compiles);
  const std::vector starts(bounds.begin(), bounds.end());
  std::vector<RoundingRow> rows;
  rows.reserve(errors.size());
  for (size_t i = 0; i < errors.size(); ++i) {
    rows.push_back(row_of(graph, segmenter.computing(starts[i], starts[i + 1]), errors[i]));
  }
  return merged_by_module(rows);
}

}  // namespace torch_reduce
