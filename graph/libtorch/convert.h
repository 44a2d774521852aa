#pragma once

// Between the program's plain types and LibTorch's.

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <functional>
#include <map>

#include "graph/program.h"

namespace torch_reduce {

std::string dtype_name(at::ScalarType type);
at::ScalarType scalar_type(const std::string& name);
/// The first GPU is plain "cuda".
std::string device_name(at::Device device);

/// Asks the dispatcher for the op. Throws Error if it has none of that name.
std::shared_ptr<const Op> describe_op(const std::string& name, const std::string& overload);

using TensorToArgument = std::function<Argument(const at::Tensor&)>;
using ValueToTensor = std::function<at::Tensor(ValueId)>;

/// `type` tells a dtype, layout or memory format from an integer.
Argument to_argument(const c10::IValue& value, const c10::TypePtr& type,
                     const TensorToArgument& name_tensor);
/// The argument must have no size expressions.
c10::IValue to_ivalue(const Argument& argument, const c10::TypePtr& type,
                      const ValueToTensor& tensor_of);
/// A Python number where a schema wants a tensor: it does not take part in type promotion.
at::Tensor wrapped_number(const at::Scalar& number);

/// The tensors in a value, through tuples, lists and dicts.
std::vector<at::Tensor> tensors_in(const c10::IValue& value);

/// The part of a LibTorch error that is meant for people.
std::string plain_message(const std::exception& problem);

}  // namespace torch_reduce
