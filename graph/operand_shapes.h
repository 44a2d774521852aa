#pragma once

#include "graph/graph.h"

namespace torch_reduce {

/// Whether the shapes of a call's operands fit each other, for the internal ops whose kernels trust
/// their callers. With other shapes those read what lies beside a tensor, which is another fault.
/// True if an operand has no type yet.
bool operands_fit(const Call& call, const Types& types);

}  // namespace torch_reduce
