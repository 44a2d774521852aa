#pragma once

// How much memory and disk a program takes.

#include "graph/program.h"

namespace torch_reduce {

int64_t bytes_of(const Base& base);
int64_t input_bytes(const Program& program);
/// Of the bases whose elements lie in the store.
int64_t stored_bytes(const Program& program);
/// Its tensors are too large to write again, or to keep on a device, without need.
bool is_heavy(const Program& program);
/// An evaluation loads such a base only for as long as it is used.
bool is_loaded_late(const Base& base);
/// For the evaluation of an edit, by the types from before it. One that takes more has broadcast
/// two large tensors against each other, say.
int64_t most_bytes_after_edit(const Program& program);
/// A generous guess at what a check takes on its device, judging included. It needs types.
int64_t bytes_to_check(const Program& program);

}  // namespace torch_reduce
