#pragma once

// Keeping some calls of a program, and feeding them what the others computed.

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
std::optional<Program> keep_only(const Program& program, const Selection& keep, Results results,
                                 Toolkit tools);

/// The first call of each kind. A deep model repeats a few dozen kinds many times over.
Selection first_of_each_kind(const Program& program);
/// The first call of each op, whatever its arguments.
Selection first_of_each_op(const Program& program);

/// All calls in their order, in runs that each compute at most that many elements, or are one call.
std::vector<Selection> segments(const Program& program, int64_t most_elements);

/// The selected calls, still connected: in place of a removed call's result, they read the latest
/// kept result of that type. What nothing reads any more becomes an output.
Program chained(const Program& program, const Selection& keep);

/// The selected calls side by side, each on its own recorded operands, with every result an
/// output. No call then inherits another's noise.
std::optional<Program> isolate(const Program& program, const Selection& keep, Toolkit tools);

/// The program with the results of its reductions as further outputs; nothing if it has none. A
/// compiler stores those anyway, so unlike exposing every result this leaves fusion as it is.
std::optional<Program> with_reductions_exposed(const Program& program);

/// The calls that change the memory of that tensor, the last first.
std::vector<size_t> calls_that_write(const Program& program, ValueId tensor);

/// The calls that lead to `last`, nearest first, `last` included.
std::vector<size_t> calls_leading_to(const Program& program, std::vector<size_t> last);

}  // namespace torch_reduce
