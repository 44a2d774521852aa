#pragma once

#include <map>
#include <string>

#include "graph/program.h"

namespace torch_reduce {

using Names = std::map<ValueId, std::string>;

/// A distinct Python variable for each value. Inputs keep the model's names where those are safe
/// and say something; results are named after their op.
Names name_values(const Program& program);

}  // namespace torch_reduce
