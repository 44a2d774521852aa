#pragma once

// The values of a running TorchScript model, and the nodes that compute them without any op.

#include <ATen/core/ivalue.h>

#include <optional>

#include "graph/argument.h"

namespace torch::jit {
struct Node;
}

namespace torch_reduce {

/// If `value` is a number, a list of numbers, or a tensor that only stands for a number, `number`
/// says how the program would write it.
struct JitValue {
  c10::IValue value;
  Argument number;
};
using JitValues = std::vector<JitValue>;

/// A value that depends on no size.
JitValue plain(c10::IValue value);
/// Whether it is a tensor of the kind that tracing makes of a number.
bool could_be_number(const c10::IValue& value);
/// The number that a value, or such a tensor, holds.
Argument literal(const c10::IValue& value);
/// The size expression for an operation on numbers; None if there is none.
Argument expression_for(const torch::jit::Node& node, const JitValues& inputs);
/// Builds or takes apart a container or an object; nothing if the node does neither.
std::optional<JitValues> structure(torch::jit::Node& node, const JitValues& inputs);

}  // namespace torch_reduce
