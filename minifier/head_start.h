#pragma once

#include "minifier/engine.h"

namespace torch_reduce {

/// Until the verdict on a large model is in, gives the idle jobs the checks that its reduction
/// will begin with if it has a wrong value. They only fill the checker's memory, so a wrong guess
/// costs time but cannot change a result.
void take_head_start(const Program& model, const Checker::Pending& verdict, const Target& target,
                     Checker& checker, Toolkit tools);

}  // namespace torch_reduce
