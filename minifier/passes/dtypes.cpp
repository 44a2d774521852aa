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

Edits dtypes(const PassContext& context) {
  const Graph& graph = context.test_case;
  const Store& store = context.tools.store;
  std::set<std::string> present;
  for (const auto& [value, type] : graph.types) present.insert(type.dtype);
  Edits edits;
  for (const auto& from : present) {
    for (const auto& to : plainer_than(from)) {
      edits.push_back(edit_in_place(
          graph, fmt::format("all {} to {}", from, to),
          [&store, from, to](Graph& edited) { replace_dtype(edited, from, to, store); }));
    }
  }
  for (size_t i = 0; i < graph.bases.size(); ++i) {
    for (const auto& to : plainer_than(graph.bases[i].dtype)) {
      edits.push_back(
          edit_in_place(graph, fmt::format("%{} to {}", graph.bases[i].id, to),
                        [&store, i, to](Graph& edited) { set_dtype(edited.bases[i], to, store); }));
    }
  }
  return edits;
}

}  // namespace torch_reduce::passes
