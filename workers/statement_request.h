#pragma once

#include "graph/evaluator.h"
#include "graph/store.h"
#include "support/json.h"

namespace torch_reduce {

/// The request for a task that runs the graph's text statement by statement.
Json statement_request(const std::string& task, const Graph& graph, const Store& store,
                       const std::vector<Probe>& probes = {});

/// How a Python worker finds the tensors that a graph's text reads as `saved`.
Json describe_files(const std::vector<Base>& saved, const Store& store);

}  // namespace torch_reduce
