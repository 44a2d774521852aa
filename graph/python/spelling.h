#pragma once

#include <string>

#include "graph/graph.h"
#include "graph/python/literal.h"

namespace torch_reduce {

/// The call as a Python expression. The `torch.ops` spelling is exact for every op. The readable
/// one is a guess from the op's name, so it is used only after a check has accepted it.
std::string python_call(const Call& call, const Types& types, const Naming& naming);

}  // namespace torch_reduce
