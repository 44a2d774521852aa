#include <algorithm>

#include "graph/dead_code.h"
#include "minifier/editing/rewrite.h"
#include "minifier/rounding/rounding.h"

namespace torch_reduce {
namespace {

bool is_half(std::string_view dtype) {
  return dtype == "float16" || dtype == "bfloat16";
}

bool lies_in_any(const std::string& module, const auto& outers) {
  return std::ranges::any_of(outers, [&](const auto& outer) { return lies_in(module, outer); });
}

/// Whether each call of it that makes halves is chosen, and those are most of its calls.
bool is_as_good_as_chosen(const Graph& graph, const std::string& module,
                          const std::set<std::string>& chosen) {
  int64_t balance = 0;
  for (const Call& call : std::span(graph.calls).subspan(graph.first_op())) {
    if (!lies_in(call.origin.module, module)) continue;
    const bool is_chosen = lies_in_any(call.origin.module, chosen);
    const auto is_narrow = [&](ValueId value) { return is_half(graph.type(value).dtype); };
    if (!is_chosen && std::ranges::any_of(call.defined(), is_narrow)) return false;
    balance += is_chosen ? 1 : -1;
  }
  return balance > 0;
}

}  // namespace

Call cast_call(ValueId from, ValueId to, const std::string& dtype) {
  static const auto op = std::make_shared<const Op>(
      Op{"aten::_to_copy", "", {{.name = "self"}, {.name = "dtype", .keyword_only = true}}});
  return {op, {{Value{from}}, {Constant{Constant::Kind::dtype, dtype}}}, {{Value{to}}}};
}

std::vector<std::string> modules_with_share(const Graph& graph, std::vector<RoundingRow> rows,
                                            double share) {
  std::set<std::string> with_halves;
  for (const Call& call : graph.calls) {
    for (const ValueId value : call.defined()) {
      if (is_half(graph.type(value).dtype)) with_halves.insert(call.origin.module);
    }
  }
  std::ranges::stable_sort(rows, std::greater{},
                           [](const RoundingRow& row) { return row.errors.share; });
  std::set<std::string> chosen;
  double covered = 0;
  for (auto row = rows.begin(); row != rows.end() && covered < share; ++row) {
    const std::string& module = row->origin.module;
    if (std::ranges::none_of(with_halves, [&](auto& inner) { return lies_in(inner, module); })) {
      continue;
    }
    chosen.insert(module);
    covered += row->errors.share;
  }
  for (const std::string& one : std::set(chosen)) {
    for (const std::string& other : std::set(chosen)) {
      const std::string outer = common_module(one, other);
      if (!chosen.contains(outer) && is_as_good_as_chosen(graph, outer, chosen)) {
        chosen.insert(outer);
      }
    }
  }
  std::vector<std::string> outermost;
  for (const std::string& module : chosen) {
    if (!lies_in_any(module, outermost)) outermost.push_back(module);
  }
  return outermost;
}

Graph in_float32(const Graph& graph, const std::vector<std::string>& modules) {
  Graph wide = graph;
  wide.calls.resize(graph.first_op());
  ValueId unused = graph.unused_id();
  std::set<ValueId> made_inside;
  // The value in the precision that a call inside or outside those modules takes.
  const auto converted = [&](ValueId value, bool is_inside) {
    const std::string& dtype = graph.type(value).dtype;
    if (!is_half(dtype) || made_inside.contains(value) == is_inside) return value;
    wide.calls.push_back(cast_call(value, unused, is_inside ? "float32" : dtype));
    return unused++;
  };
  for (Call call : std::span(graph.calls).subspan(graph.first_op())) {
    // A write must reach the tensor itself.
    const auto written = changed_by(call);
    const auto is_narrow = [&](ValueId value) {
      return is_half(graph.type(value).dtype) && !made_inside.contains(value);
    };
    const bool is_inside =
        lies_in_any(call.origin.module, modules) && std::ranges::none_of(written, is_narrow);
    const auto operands = call.operands();
    for (const ValueId value : std::set(operands.begin(), operands.end())) {
      replace_operand(call, value, converted(value, is_inside));
    }
    if (is_inside) {
      call.context.autocast.clear();
      for (Argument& argument : call.arguments) {
        auto* constant = argument.as<Constant>();
        if (constant != nullptr && is_half(constant->name)) constant->name = "float32";
      }
      for (const ValueId value : call.defined()) made_inside.insert(value);
    }
    wide.calls.push_back(std::move(call));
  }
  for (ValueId& output : wide.outputs) output = converted(output, false);
  return wide;
}

}  // namespace torch_reduce
