#pragma once

#include <functional>

#include "graph/argument.h"

namespace torch_reduce {

using SizesOf = std::function<Sizes(ValueId)>;

/// The argument with each size expression replaced by its number, as Python would compute it.
/// Throws Error for an unknown function, a dim out of range or a division by zero.
Argument fold_sizes(Argument argument, const SizesOf& sizes_of);

}  // namespace torch_reduce
