#pragma once

#include <span>

#include "graph/evaluator.h"
#include "graph/store.h"
#include "minifier/search/form.h"

namespace torch_reduce {

/// What an edit may use to build its result.
struct Toolkit {
  Evaluator& evaluator;
  const Store& store;
};

using PassContext = search::PassContext<Graph, Toolkit>;
/// Its label names values. Its result may have dead code.
using Edit = search::Edit<Graph>;
using Edits = std::vector<Edit>;
using Pass = search::Pass<Graph, Toolkit>;

/// In the order in which they run.
std::span<const Pass> all_passes();

}  // namespace torch_reduce
