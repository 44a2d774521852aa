#pragma once

#include "graph/program.h"

namespace torch_reduce {

/// Gives each call the form that Python would have used, where TorchScript has its own.
/// Compilers match patterns on that form, so some faults show with no other.
void respell_as_python(Program& program);

/// Whether Python passes a number to this op as it is, in place of a tensor.
bool takes_numbers_as_tensors(const std::string& op_name);

}  // namespace torch_reduce
