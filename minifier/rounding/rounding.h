#pragma once

// Where the rounding error of a graph comes from, and what lessens it.

#include "minifier/graph_checker.h"
#include "minifier/pass.h"
#include "oracles/rounding.h"

namespace torch_reduce {

/// Consecutive calls of one module, or one call outside any.
struct RoundingRow {
  Origin origin;   ///< With the line of the op.
  std::string op;  ///< The one that adds the most; empty if its calls were not told apart.
  SegmentErrors errors;
  std::string dropped_cast;  ///< The dtype of a cast there that the compiler leaves out.
};

/// For the graph whose further outputs are the states of the request.
using MeasureRounding =
    std::function<std::vector<SegmentErrors>(const Graph&, const RoundingRequest&)>;

/// In the order of the calls. Throws Error.
std::vector<RoundingRow> rounding_rows(const Graph& graph, bool compiles, Toolkit tools,
                                       const MeasureRounding& measure);

/// Whether a module, named by its path, is the other or lies in it.
bool lies_in(const std::string& module, const std::string& outer);
/// The innermost that holds both.
std::string common_module(const std::string& one, const std::string& other);

/// The fewest modules whose rows have at least that share of the error, among those that compute
/// in half precision. None lies in another.
std::vector<std::string> modules_with_share(const Graph& graph, std::vector<RoundingRow> rows,
                                            double share);
/// The graph in which those modules compute in float32. Its types are stale.
Graph in_float32(const Graph& graph, const std::vector<std::string>& modules);
/// A call that copies a value, with that dtype.
Call cast_call(ValueId from, ValueId to, const std::string& dtype);

}  // namespace torch_reduce
