#pragma once

// How much memory and disk a graph takes.

#include "graph/graph.h"

namespace torch_reduce {

int64_t bytes_of(const Base& base);
int64_t input_bytes(const Graph& graph);
/// Of the bases whose elements lie in the store.
int64_t stored_bytes(const Graph& graph);
/// Its tensors are too large to write again, or to keep on a device, without need.
bool is_heavy(const Graph& graph);
/// An evaluation loads such a base only for as long as it is used.
bool is_loaded_late(const Base& base);
/// For the evaluation of an edit, by the types from before it. One that takes more has broadcast
/// two large tensors against each other, say.
int64_t most_bytes_after_edit(const Graph& graph);
/// A generous guess at what a check takes on its device, judging included. It needs types.
int64_t bytes_to_check(const Graph& graph);

}  // namespace torch_reduce
