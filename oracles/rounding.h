#pragma once

// What python/torch_reduce/worker/rounding.py is asked, and answers.

#include "oracles/oracle.h"
#include "support/json_fields.h"

namespace torch_reduce {

/// Consecutive calls of a graph.
struct Segment {
  std::vector<std::string> statements;  ///< Value N is the variable `vN`.
  /// The values that later calls need, the latest last, each with the output that holds its copy.
  std::vector<std::pair<ValueId, size_t>> state;
};

struct RoundingRequest {
  std::string definitions;
  std::vector<ValueId> inputs, outputs;
  std::vector<std::string> views_of_inputs;  ///< Statements whose results no call changes.
  std::vector<Segment> segments;
  bool compiles = false;
};

/// Of one side, eager or compiled, at one segment.
struct RoundingError {
  double error = 0;  ///< Of its last result against float64, as a share of that result's size.
  double share = 0;  ///< Of the squared error of the graph's outputs, which this segment adds.
};

struct SegmentErrors {
  RoundingError eager;
  std::optional<RoundingError> compiled;
  double share = 0;          ///< Of both sides together, so the less accurate one counts for more.
  bool is_left_out = false;  ///< The compiled outputs lack the error that it adds eagerly.
};

TORCH_REDUCE_HAS_FIELDS(RoundingRequest)
TORCH_REDUCE_HAS_FIELDS(RoundingError)
TORCH_REDUCE_HAS_FIELDS(SegmentErrors)

}  // namespace torch_reduce
