#include "graph/libtorch/convert.h"

#include <ATen/ScalarOps.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <array>

#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

// In the order of c10::Layout and c10::MemoryFormat.
constexpr std::array kLayouts = {"strided", "sparse_coo", "sparse_csr"};
constexpr std::array kMemoryFormats = {"contiguous_format", "preserve_format", "channels_last",
                                       "channels_last_3d"};

c10::TypePtr without_optional(const c10::TypePtr& type) {
  const auto optional = type->cast<c10::OptionalType>();
  return optional ? optional->getElementType() : type;
}

c10::TypePtr element_type(const c10::TypePtr& type) {
  const auto list = without_optional(type)->cast<c10::ListType>();
  return list ? list->getElementType() : c10::AnyType::get();
}

Argument integer_argument(int64_t number, const c10::TypePtr& type) {
  using Kind = Constant::Kind;
  switch (without_optional(type)->kind()) {
    case c10::TypeKind::ScalarTypeType:
      return {Constant{Kind::dtype, dtype_name(static_cast<at::ScalarType>(number))}};
    case c10::TypeKind::LayoutType:
      if (number != 0) throw Error("sparse tensors are not supported");
      return {Constant{Kind::layout, kLayouts[0]}};
    case c10::TypeKind::MemoryFormatType:
      return {Constant{Kind::memory_format, kMemoryFormats.at(number)}};
    default:
      return {number};
  }
}

int64_t position(const auto& names, const std::string& name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw Error("unknown constant torch." + name);
  return found - names.begin();
}

c10::IValue constant_value(const Constant& constant) {
  switch (constant.kind) {
    case Constant::Kind::dtype:
      return scalar_type(constant.name);
    case Constant::Kind::layout:
      return position(kLayouts, constant.name);
    case Constant::Kind::memory_format:
      return position(kMemoryFormats, constant.name);
    case Constant::Kind::device:
      break;
  }
  return at::Device(constant.name);
}

c10::IValue list_value(const List& items, const c10::TypePtr& type,
                       const ValueToTensor& tensor_of) {
  const auto element = element_type(type);
  c10::impl::GenericList list(element);
  for (const auto& item : items) list.push_back(to_ivalue(item, element, tensor_of));
  return list;
}

}  // namespace

std::string dtype_name(at::ScalarType type) {
  return std::string(c10::getDtypeNames(type).first);
}

at::ScalarType scalar_type(const std::string& name) {
  const auto& known = c10::getStringToDtypeMap();
  const auto found = known.find(name);
  if (found == known.end()) throw Error("this LibTorch has no dtype " + name);
  return found->second;
}

std::string device_name(at::Device device) {
  return device.index() <= 0 ? c10::DeviceTypeName(device.type(), true) : device.str();
}

std::shared_ptr<const Op> describe_op(const std::string& name, const std::string& overload) {
  const auto handle = c10::Dispatcher::singleton().findSchema({name, overload});
  if (!handle) throw Error("this LibTorch does not know the op " + name + "." + overload);
  Op op{name, overload, {}, handle->hasTag(at::Tag::nondeterministic_seeded)};
  for (const auto& argument : handle->schema().arguments()) {
    Parameter parameter{
        .name = argument.name(),
        .keyword_only = argument.kwarg_only(),
        .written = argument.alias_info() != nullptr && argument.alias_info()->isWrite(),
        .optional = argument.type()->kind() == c10::TypeKind::OptionalType};
    if (const auto& value = argument.default_value()) {
      parameter.default_value = to_argument(*value, argument.real_type(), {});
    }
    op.parameters.push_back(std::move(parameter));
  }
  return std::make_shared<const Op>(std::move(op));
}

Argument to_argument(const c10::IValue& value, const c10::TypePtr& type,
                     const TensorToArgument& name_tensor) {
  if (value.isNone()) return {};
  if (value.isTensor()) {
    return value.toTensor().defined() ? name_tensor(value.toTensor()) : Argument{};
  }
  if (value.isBool()) return {value.toBool()};
  if (value.isInt()) return integer_argument(value.toInt(), type);
  if (value.isDouble()) return {value.toDouble()};
  if (value.isComplexDouble()) return {std::complex<double>(value.toComplexDouble())};
  if (value.isString()) return {value.toStringRef()};
  if (value.isDevice()) return {Constant{Constant::Kind::device, device_name(value.toDevice())}};
  if (!value.isList()) throw Error("an argument of kind " + value.tagKind() + " is not supported");
  List items;
  for (const auto& item : value.toListRef()) {
    items.push_back(to_argument(item, element_type(type), name_tensor));
  }
  return {items};
}

c10::IValue to_ivalue(const Argument& argument, const c10::TypePtr& type,
                      const ValueToTensor& tensor_of) {
  const auto wanted = without_optional(type)->kind();
  const auto number = [&](const at::Scalar& scalar) -> c10::IValue {
    if (wanted == c10::TypeKind::TensorType) return wrapped_number(scalar);
    if (wanted == c10::TypeKind::FloatType) return scalar.toDouble();
    if (wanted == c10::TypeKind::BoolType) return scalar.toBool();
    return scalar;
  };
  if (const auto* value = argument.as<Value>()) return tensor_of(value->id);
  if (const auto* flag = argument.as<bool>()) return number(*flag);
  if (const auto* integer = argument.as<int64_t>()) return number(*integer);
  if (const auto* real = argument.as<double>()) return number(*real);
  if (const auto* pair = argument.as<std::complex<double>>()) {
    return number(c10::complex<double>(*pair));
  }
  if (const auto* text = argument.as<std::string>()) return *text;
  if (const auto* constant = argument.as<Constant>()) return constant_value(*constant);
  if (const auto* list = argument.as<List>()) return list_value(*list, type, tensor_of);
  return type->kind() == c10::TypeKind::TensorType ? c10::IValue(at::Tensor()) : c10::IValue();
}

at::Tensor wrapped_number(const at::Scalar& number) {
  return at::native::wrapped_scalar_tensor(number);
}

std::vector<at::Tensor> tensors_in(const c10::IValue& value) {
  std::vector<at::Tensor> tensors;
  const auto add = [&](const c10::IValue& item) {
    std::ranges::move(tensors_in(item), std::back_inserter(tensors));
  };
  if (value.isTensor() && value.toTensor().defined()) {
    tensors.push_back(value.toTensor());
  } else if (value.isTuple()) {
    for (const auto& item : value.toTupleRef().elements()) add(item);
  } else if (value.isList()) {
    for (const auto& item : value.toListRef()) add(item);
  } else if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) add(entry.value());
  }
  return tensors;
}

std::string plain_message(const std::exception& problem) {
  const auto* error = dynamic_cast<const c10::Error*>(&problem);
  std::string message = error != nullptr ? error->what_without_backtrace() : problem.what();
  // TorchScript puts its traceback first and the cause last.
  const size_t cause = message.rfind("Error: ");
  if (contains(message, "Traceback of TorchScript") && cause != std::string::npos) {
    message.erase(0, cause + std::strlen("Error: "));
  }
  return first_line(message);
}

}  // namespace torch_reduce
