#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace torch_reduce {

/// A view op with its arguments after `self`.
struct ViewOp {
  std::string op;  ///< select, slice, permute, expand, view, contiguous or as_strided.
  List arguments;
};

struct Layout {
  Sizes base_sizes;
  std::vector<ViewOp> ops;
};

/// How a person would get that layout from a contiguous tensor that fills the whole storage.
/// It is `as_strided` only where no slicing and permuting can.
Layout infer_layout(const TensorType& type);

/// Adds the calls that make `result` from `base`. There must be at least one op.
void add_view_ops(Graph& graph, ValueId base, const std::vector<ViewOp>& ops, ValueId result,
                  ValueId& next_id);

/// The op that gives channels_last or channels_last_3d, for rank 4 or 5.
ViewOp channels_last_op(size_t rank);
bool has_strides(const TensorType& type, const Sizes& strides);

}  // namespace torch_reduce
