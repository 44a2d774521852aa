#pragma once

#include "graph/program.h"
#include "graph/store.h"
#include "graph/torchscript_source.h"

namespace torch_reduce {

/// The calls that a TorchScript module makes for its inputs, proven to give the module's own
/// results. Throws Error.
Program capture_torchscript(const TorchScriptSource& source, const Store& store);

/// The calls that autograd makes for the program's gradients, as a program of their own.
Program capture_backward(const Program& forward, const Store& store);

}  // namespace torch_reduce
