// Keeps one call of each kind. In a deep model that is a small program that usually still holds
// the fault, and with every result exposed it also says where.

#include <algorithm>

#include "minifier/editing/selection.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {

Edits distinct_calls(const Situation& situation) {
  constexpr int64_t kLeastOps = 12;
  const Program& program = situation.program;
  // Once every result is exposed, the next pass knows more than this one.
  if (program.op_count() < kLeastOps || std::ssize(program.outputs) * 3 > program.op_count()) {
    return {};
  }
  const Selection keep = first_of_each_kind(program);
  const auto with = [&situation](const Selection& selection, Results results) {
    return [&situation, selection, results] {
      return keep_only(situation.program, selection, results, situation.tools);
    };
  };
  Edits edits;
  const auto& difference = situation.symptom.difference;
  if (difference && difference->section == Section::outputs) {
    // Where each layer has its own sizes, few calls are alike. Most faults are not that particular.
    const Selection fewer = first_of_each_op(program);
    if (std::ranges::count(fewer, true) * 2 <= std::ranges::count(keep, true)) {
      edits.push_back({"distinct ops, exposed", with(fewer, Results::all)});
    }
    edits.push_back({"distinct calls, exposed", with(keep, Results::all)});
  }
  if (std::ranges::count(keep, true) * 4 <= program.op_count() * 3) {
    edits.push_back({"distinct calls", with(keep, Results::handed_on)});
    // For a fault that needs a path from one op to a distant other.
    edits.push_back(
        {"distinct calls, chained", [&program, keep] { return chained(program, keep); }});
  }
  return edits;
}

}  // namespace torch_reduce::passes
