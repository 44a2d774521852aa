// Drops dimensions of size 1.

#include <fmt/format.h>

#include <algorithm>

#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {
namespace {

/// Adapts a call's axes and size lists to operands of that rank losing a dim.
void renumber(Call& call, int64_t rank, int64_t dropped) {
  const auto shift = [&](Argument& argument) {
    auto* axis = argument.as<int64_t>();
    if (axis != nullptr && *axis > dropped) --*axis;
    if (axis != nullptr && *axis < dropped - rank) ++*axis;
  };
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    auto* list = call.arguments[i].as<List>();
    if (is_axis(call.op->parameters[i])) {
      if (list != nullptr) {
        std::erase(*list, Argument{dropped});
        std::erase(*list, Argument{dropped - rank});
      }
      walk(call.arguments[i], shift);
    } else if (list != nullptr && std::ssize(*list) == rank && values_in(*list).empty()) {
      list->erase(list->begin() + dropped);
    }
  }
}

/// From all bases that have size 1 at the same place from the end, or from one alone.
void drop(Graph& graph, size_t base, int64_t dim, bool from_all, bool adapt_calls) {
  const auto rank = std::ssize(graph.bases[base].sizes);
  for (size_t i = 0; i < graph.bases.size(); ++i) {
    Sizes& sizes = graph.bases[i].sizes;
    const int64_t own = dim + std::ssize(sizes) - rank;
    if ((from_all || i == base) && own >= 0 && sizes[own] == 1) sizes.erase(sizes.begin() + own);
  }
  for (auto& call : graph.calls) {
    const auto tensors = call.operands().empty() ? call.defined() : call.operands();
    if (adapt_calls && std::ssize(graph.type(tensors.at(0)).sizes) == rank) {
      renumber(call, rank, dim);
    }
  }
}

}  // namespace

Edits dimensions(const PassContext& context) {
  const Graph& graph = context.test_case;
  Edits edits;
  for (const bool from_all : {true, false}) {
    for (size_t base = 0; base < graph.bases.size(); ++base) {
      const Sizes& sizes = graph.bases[base].sizes;
      // One dimension reads better than none, and keeps a size to explain.
      for (int64_t dim = 0; sizes.size() > 1 && dim < std::ssize(sizes); ++dim) {
        if (sizes[dim] != 1) continue;
        for (const bool adapt_calls : {true, false}) {
          const auto label = fmt::format("drop %{}.{} of {} ({}, {})", graph.bases[base].id, dim,
                                         sizes.size(), from_all, adapt_calls);
          edits.push_back(edit_in_place(graph, label, [=](Graph& edited) {
            drop(edited, base, dim, from_all, adapt_calls);
          }));
        }
      }
    }
  }
  return edits;
}

}  // namespace torch_reduce::passes
