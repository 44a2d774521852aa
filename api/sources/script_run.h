#pragma once

#include "api/workbench.h"

namespace torch_reduce {

/// Checks a captured graph, under the bench's options as they are then.
using Examine = std::function<Outcome(const Program&)>;

/// Runs the user's script, and examines its graphs until one is a mismatch. Returns notes for the
/// user. Throws Error if the script fails, compiles nothing, or shows a fault that no capture has.
std::vector<std::string> run_script(Workbench& bench, const Examine& examine);

}  // namespace torch_reduce
