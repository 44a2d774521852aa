#pragma once

// What workarounds are proven on. The folder keeps it, since a resumed run has only the reduced
// test case.

#include "driver/input/initial_check.h"
#include "followups/workarounds/workarounds.h"

namespace torch_reduce {

void save_original(const RunContext& context, const Start& start, const RunFolder& folder);
std::optional<UsersCommand> saved_command(const RunFolder& folder);
/// It refers to its arguments.
Original load_original(const RunContext& context, const Start& start, const RunFolder& folder);

}  // namespace torch_reduce
