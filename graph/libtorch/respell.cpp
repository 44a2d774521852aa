#include "graph/libtorch/respell.h"

#include "graph/libtorch/convert.h"

namespace torch_reduce {
namespace {

/// Points the call at another op, whose parameters all have namesakes in the present one.
void retarget(Call& call, const std::string& name, const std::string& overload) {
  auto op = describe_op(name, overload);
  List arguments;
  for (const auto& parameter : op->parameters) arguments.push_back(*call.argument(parameter.name));
  call.op = std::move(op);
  call.arguments = std::move(arguments);
}

void undo_scalar_overload(Call& call) {
  const Op op = *call.op;
  if (!takes_numbers_as_tensors(op.name) || !op.overload.starts_with("Scalar")) return;
  const auto tensor = "Tensor" + op.overload.substr(std::string_view("Scalar").size());
  retarget(call, op.name, op.name == "aten::floor_divide" ? "" : tensor);
}

void undo_generic_convolution(Call& call) {
  if (call.op->name != "aten::_convolution") return;
  const size_t dims = call.argument("stride")->as<List>()->size();
  const bool transposed = *call.argument("transposed") == Argument{true};
  const auto name = (transposed ? "aten::conv_transpose" : "aten::conv") + std::to_string(dims);
  retarget(call, name + "d", transposed && dims > 1 ? "input" : "");
}

void drop_implied_tensor_options(Call& call) {
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const Parameter& parameter = call.op->parameters[i];
    const bool implied = parameter.name == "layout" ||
                         (parameter.name == "pin_memory" && call.arguments[i] == Argument{false});
    if (implied && parameter.default_value) call.arguments[i] = *parameter.default_value;
  }
}

}  // namespace

bool takes_numbers_as_tensors(const std::string& op_name) {
  static const std::set<std::string> names = {"aten::add", "aten::sub", "aten::mul", "aten::div",
                                              "aten::floor_divide"};
  return names.contains(op_name.substr(0, op_name.find_last_not_of('_') + 1));
}

void respell_as_python(Program& program) {
  for (Call& call : program.calls) {
    undo_scalar_overload(call);
    undo_generic_convolution(call);
    drop_implied_tensor_options(call);
  }
}

}  // namespace torch_reduce
