#pragma once

// Keeping some calls of a graph, and feeding them what the others computed.

#include <optional>
#include <vector>

#include "minifier/pass.h"

namespace torch_reduce {

/// For each call, whether it stays. View steps stay for as long as they are used.
using Selection = std::vector<bool>;

enum class Results : uint8_t {
  outputs,    ///< The old outputs that remain.
  handed_on,  ///< Those, and what the removed calls read.
  all,        ///< Every tensor computed. It changes fusion, but shows the first op to go wrong.
};

/// What a removed call computed becomes an input, with its recorded value and layout.
std::optional<Graph> keep_only(const Graph& graph, const Selection& keep, Results results,
                               Toolkit tools);

/// The first call of each kind. A deep model repeats a few dozen kinds many times over.
Selection first_of_each_kind(const Graph& graph);
/// The first call of each op, whatever its arguments.
Selection first_of_each_op(const Graph& graph);

/// All calls in their order, in runs that each compute at most that many elements, or are one call.
std::vector<Selection> segments(const Graph& graph, int64_t most_elements);

/// The selected calls, still connected: in place of a removed call's result, they read the latest
/// kept result of that type. What nothing reads any more becomes an output.
Graph chained(const Graph& graph, const Selection& keep);

/// The selected calls side by side, each on its own recorded operands, with every result an
/// output. No call then inherits another's noise.
std::optional<Graph> isolate(const Graph& graph, const Selection& keep, Toolkit tools);

/// The graph with the results of its reductions as further outputs; nothing if it has none. A
/// compiler stores those anyway, so unlike exposing every result this leaves fusion as it is.
std::optional<Graph> with_reductions_exposed(const Graph& graph);

/// The calls that change the memory of that tensor, the last first.
std::vector<size_t> calls_that_write(const Graph& graph, ValueId tensor);

/// The calls that lead to `last`, nearest first, `last` included.
std::vector<size_t> calls_leading_to(const Graph& graph, std::vector<size_t> last);

}  // namespace torch_reduce
