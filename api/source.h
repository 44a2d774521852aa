#pragma once

#include "api/workbench.h"

namespace torch_reduce {

/// The model of `options.source` as a typed program, with the compile options as its settings.
/// Throws Error.
Program load_model(Workbench& bench);

}  // namespace torch_reduce
