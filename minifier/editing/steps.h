#pragma once

#include "graph/program.h"

namespace torch_reduce {

/// Brings a program's steps in line with an edit. It has fresh types; `before` are the old ones.
void follow_edit(Program& program, const Types& before);

/// The new input is carried from call to call as the old one was.
void rename_input(Steps& steps, ValueId from, ValueId to);

}  // namespace torch_reduce
