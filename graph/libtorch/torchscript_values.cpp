#include "graph/libtorch/torchscript_values.h"

#include <torch/csrc/jit/ir/ir.h>

#include "graph/libtorch/convert.h"
#include "support/error.h"

namespace torch_reduce {
namespace {

namespace jit = torch::jit;
namespace prim = c10::prim;

JitValue list_of(const c10::TypePtr& element, const JitValues& items) {
  c10::impl::GenericList list(element);
  List numbers;
  for (const auto& item : items) {
    list.push_back(item.value);
    numbers.push_back(item.number);
  }
  return {list, element->kind() == c10::TypeKind::IntType ? Argument{numbers} : Argument{}};
}

JitValues unpack(const JitValue& list, size_t count) {
  JitValues items;
  for (const auto& item : list.value.toListRef()) items.push_back(plain(item));
  if (items.size() != count) throw Error("a list has another length than the model expects");
  const auto* numbers = list.number.as<List>();
  for (size_t i = 0; numbers != nullptr && numbers->size() == count && i < count; ++i) {
    items[i].number = (*numbers)[i];
  }
  return items;
}

}  // namespace

JitValue plain(c10::IValue value) {
  const bool is_number = value.isInt() || value.isDouble() || value.isIntList();
  Argument number = is_number ? to_argument(value, c10::AnyType::get(), {}) : Argument{};
  return {std::move(value), std::move(number)};
}

bool could_be_number(const c10::IValue& value) {
  if (!value.isTensor() || !value.toTensor().defined()) return false;
  const at::Tensor& tensor = value.toTensor();
  const auto type = tensor.scalar_type();
  return tensor.dim() == 0 && tensor.is_cpu() && !tensor.requires_grad() &&
         (type == at::kLong || type == at::kDouble || type == at::kFloat);
}

Argument literal(const c10::IValue& value) {
  return plain(value.isTensor() ? c10::IValue(value.toTensor().item()) : value).number;
}

Argument expression_for(const jit::Node& node, const JitValues& inputs) {
  static const std::map<std::string, std::pair<std::string, size_t>> functions = {
      {"add", {"add", 2}},     {"sub", {"sub", 2}},           {"mul", {"mul", 2}},
      {"div", {"truediv", 2}}, {"floordiv", {"floordiv", 2}}, {"floor_divide", {"floordiv", 2}},
      {"pow", {"pow", 2}},     {"remainder", {"mod", 2}},     {"neg", {"neg", 1}},
      {"min", {"min", 2}},     {"max", {"max", 2}},           {"sqrt", {"sqrt", 1}},
      {"Int", {"int", 1}},     {"Float", {"float", 1}},       {"floor", {"floor", 1}},
      {"ceil", {"ceil", 1}}};
  const std::string name = node.kind().toUnqualString();
  if (inputs.empty() || inputs[0].number.is_none()) return {};
  const Argument& first = inputs[0].number;
  if (const auto* list = first.as<List>()) {
    if (name != "__getitem__") return {};
    const int64_t index = inputs[1].value.toInt();
    const auto position = static_cast<size_t>(index < 0 ? index + std::ssize(*list) : index);
    return position < list->size() ? (*list)[position] : Argument{};
  }
  const bool is_integer_tensor =
      inputs[0].value.isTensor() && inputs[0].value.toTensor().scalar_type() == at::kLong;
  if (name == "NumToTensor" || name == "ScalarImplicit" || (name == "Int" && is_integer_tensor)) {
    return first;
  }
  const auto function = functions.find(name);
  if (function == functions.end() || inputs.size() < function->second.second) return {};
  SizeExpression expression{function->second.first};
  for (size_t i = 0; i < function->second.second; ++i) {
    if (inputs[i].number.is_none()) return {};
    expression.operands.push_back(inputs[i].number);
  }
  const bool rounds = name == "div" && inputs.size() > 2 && inputs[2].value.isString();
  if (rounds) expression.function = "floordiv";
  return values_in(expression.operands).empty() ? Argument{} : Argument{expression};
}

std::optional<JitValues> structure(jit::Node& node, const JitValues& inputs) {
  std::vector<c10::IValue> values;
  for (const auto& input : inputs) values.push_back(input.value);
  const auto type = node.outputs().empty() ? nullptr : node.output(0)->type();
  switch (node.kind()) {
    case prim::GetAttr:
      return JitValues{plain(values[0].toObjectRef().getAttr(node.s(c10::attr::name)))};
    case prim::SetAttr:
      values[0].toObject()->setAttr(node.s(c10::attr::name), values[1]);
      return JitValues{};
    case prim::CreateObject: {
      const auto of = type->expect<c10::ClassType>();
      return JitValues{plain(c10::ivalue::Object::create(
          c10::StrongTypePtr(of->compilation_unit(), of), of->numAttributes()))};
    }
    case prim::TupleConstruct:
      return JitValues{plain(c10::ivalue::Tuple::create(values))};
    case prim::TupleSlice: {
      const auto& items = values[0].toTupleRef().elements();
      return JitValues{plain(c10::ivalue::Tuple::create(std::vector<c10::IValue>(
          items.begin() + node.i(c10::attr::beg), items.begin() + node.i(c10::attr::end))))};
    }
    case prim::DictConstruct: {
      c10::impl::GenericDict dict(type->containedType(0), type->containedType(1));
      for (size_t i = 0; i < values.size(); i += 2) {
        dict.insert_or_assign(values[i], values[i + 1]);
      }
      return JitValues{plain(dict)};
    }
    case prim::ListConstruct:
      return JitValues{list_of(type->containedType(0), inputs)};
    case prim::ListUnpack:
      return unpack(inputs[0], node.outputs().size());
    default:
      return std::nullopt;
  }
}

}  // namespace torch_reduce
