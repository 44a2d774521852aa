#pragma once

// The graph's one serialised form; docs/formats.md describes it.

#include "graph/evaluator.h"
#include "graph/graph.h"
#include "graph/torchscript_source.h"
#include "support/json_fields.h"

namespace torch_reduce {

TORCH_REDUCE_HAS_FIELDS(Argument)
TORCH_REDUCE_HAS_FIELDS(TensorType)
TORCH_REDUCE_HAS_FIELDS(Steps)
TORCH_REDUCE_HAS_FIELDS(Graph)
TORCH_REDUCE_HAS_FIELDS(Recorded)
TORCH_REDUCE_HAS_FIELDS(Probe)
TORCH_REDUCE_HAS_FIELDS(Evaluation)
TORCH_REDUCE_HAS_FIELDS(TorchScriptSource)
TORCH_REDUCE_HAS_FIELDS(Capture)

/// Reads a stored graph. Throws Error unless it is well formed and defines each value once,
/// before its use.
Graph parse_graph(std::string_view text);

}  // namespace torch_reduce
