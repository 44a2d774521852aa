// Moves tensors towards float32 and int64. A cast that then does nothing is bypassed.

#include <fmt/format.h>

#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {
namespace {

std::vector<std::string> plainer_than(const std::string& dtype) {
  // An int64 stays: as a float it would round, or be no index.
  if (dtype == "float32" || dtype == "int64") return {};
  return {dtype_named(dtype).is_integer() ? "int64" : "float32"};
}

}  // namespace

Edits dtypes(const Situation& situation) {
  const Program& program = situation.program;
  const Store& store = situation.tools.store;
  std::set<std::string> present;
  for (const auto& [value, type] : program.types) present.insert(type.dtype);
  Edits edits;
  for (const auto& from : present) {
    for (const auto& to : plainer_than(from)) {
      edits.push_back(edit_in_place(
          program, fmt::format("all {} to {}", from, to),
          [&store, from, to](Program& edited) { replace_dtype(edited, from, to, store); }));
    }
  }
  for (size_t i = 0; i < program.bases.size(); ++i) {
    for (const auto& to : plainer_than(program.bases[i].dtype)) {
      edits.push_back(edit_in_place(
          program, fmt::format("%{} to {}", program.bases[i].id, to),
          [&store, i, to](Program& edited) { set_dtype(edited.bases[i], to, store); }));
    }
  }
  return edits;
}

}  // namespace torch_reduce::passes
