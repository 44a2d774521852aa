#pragma once

#include "driver/input/program_verdict.h"

namespace torch_reduce {

/// Reads the file that describes a fault which the guard has saved, and puts the tensors that lie
/// beside it into the store. Throws Error.
ProgramVerdict load_saved_fault(const fs::path& file, const Store& store);

}  // namespace torch_reduce
