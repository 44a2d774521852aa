#pragma once

#include <string>
#include <string_view>

#include "graph/program.h"

namespace torch_reduce {

/// The message's words, with `#` for what a reduction changes: numbers, dtypes, what stands in
/// brackets or quotes, and the names of the program's values and ops.
std::string scrub(std::string_view message, const Program& program);

/// Word by word. A `#` stands for any one word.
bool same_signature(std::string_view first, std::string_view second);

}  // namespace torch_reduce
