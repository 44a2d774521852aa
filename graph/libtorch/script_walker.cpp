#include "graph/libtorch/script_walker.h"

#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/ir/constants.h>

#include "graph/libtorch/convert.h"
#include "graph/libtorch/respell.h"
#include "graph/limits.h"
#include "support/error.h"

namespace torch_reduce {
namespace {

namespace jit = torch::jit;
namespace prim = c10::prim;

/// A TorchScript value. If it is a number, a list of numbers, or a tensor that only stands for a
/// number, `number` says how the program would write it.
struct Slot {
  c10::IValue value;
  Argument number;
};
using Slots = std::vector<Slot>;
using Frame = std::unordered_map<const jit::Value*, Slot>;

Slot plain(c10::IValue value) {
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

/// The size expression for an operation on numbers; None if there is none.
Argument expression_for(const jit::Node& node, const Slots& inputs) {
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

class Walker {
 public:
  Walker(const jit::Module& module, const WalkOptions& options, Recorder& recorder)
      : options_(options), recorder_(recorder) {
    for (const auto& [name, child] : module.named_modules()) paths_[child._ivalue().get()] = name;
  }

  Slots call(jit::Function& function, const Slots& arguments) {
    function.ensure_defined();
    if (!function.isGraphFunction()) {
      throw Error("the native method " + function.name() + " is not supported");
    }
    const std::string caller = module_;
    if (!arguments.empty() && arguments[0].value.isObject()) {
      const auto path = paths_.find(&arguments[0].value.toObjectRef());
      if (path != paths_.end()) module_ = path->second;
    }
    Frame frame;
    auto results = run(*jit::toGraphFunction(function).graph()->block(), arguments, frame);
    module_ = caller;
    return results;
  }

 private:
  Slots run(jit::Block& block, const Slots& arguments, Frame& frame) {
    const auto read = [&](at::ArrayRef<jit::Value*> values) {
      Slots slots;
      for (const auto* value : values) slots.push_back(frame.at(value));
      return slots;
    };
    const auto write = [&](at::ArrayRef<jit::Value*> values, const Slots& slots) {
      for (size_t i = 0; i < values.size(); ++i) frame[values[i]] = slots.at(i);
    };
    count_step();
    write(block.inputs(), arguments);
    for (jit::Node* node : block.nodes()) {
      count_step();
      write(node->outputs(), run(*node, read(node->inputs()), frame));
    }
    return read(block.outputs());
  }

  void count_step() {
    if (++steps_ > kMostScriptSteps) {
      throw Error("the model runs more than " + std::to_string(kMostScriptSteps) +
                  " TorchScript steps, which is the limit; it may loop without end");
    }
  }

  Slots call_method(const std::string& name, const Slots& inputs) {
    return call(inputs[0].value.toObjectRef().type()->getMethod(name), inputs);
  }

  Slots run(jit::Node& node, const Slots& inputs, Frame& frame) {
    switch (node.kind()) {
      case prim::Constant:
        return {constant(node)};
      case prim::If:
        return run(*node.blocks()[inputs[0].value.toBool() ? 0 : 1], {}, frame);
      case prim::Loop:
        return loop(*node.blocks()[0], inputs, frame);
      case prim::CallMethod:
        return call_method(node.s(c10::attr::name), inputs);
      case prim::CallFunction:
        return call(*node.input(0)->type()->expectRef<c10::FunctionType>().function(),
                    {inputs.begin() + 1, inputs.end()});
      case prim::Enter:
        return call_method("__enter__", inputs);
      case prim::Exit:
        return call_method("__exit__", {inputs[0], {}, {}, {}});
      case prim::fork:
        return {fork(node, inputs)};
      case c10::aten::wait:
        return {plain(inputs[0].value.toFuture()->value())};
      case prim::unchecked_cast:
        return inputs;
      case prim::Uninitialized:
        return {Slot{}};
      case prim::isinstance:
        return {plain(std::ranges::any_of(node.tys(c10::attr::types), [&](const auto& type) {
          return inputs[0].value.type()->isSubtypeOf(*type);
        }))};
      default:
        if (auto results = structure(node, inputs)) return *results;
        return operation(node, inputs);
    }
  }

  Slot constant(jit::Node& node) const {
    Slot slot = plain(jit::toIValue(node.output()).value_or(c10::IValue()));
    if (options_.restore_numbers && could_be_number(slot.value) &&
        slot.value.toTensor().scalar_type() != at::kFloat) {
      slot.number = literal(slot.value);
    }
    return slot;
  }

  Slots loop(jit::Block& body, const Slots& inputs, Frame& frame) {
    // The body takes (counter, carried...) and gives (go on, carried...).
    Slots state(inputs.begin() + 1, inputs.end());
    for (int64_t i = 0; i < inputs[0].value.toInt() && state[0].value.toBool(); ++i) {
      state[0] = plain(i);
      state = run(body, state, frame);
    }
    return {state.begin() + 1, state.end()};
  }

  Slot fork(jit::Node& node, const Slots& inputs) {
    Frame frame;
    const auto type = node.output()->type()->containedType(0);
    auto future = c10::make_intrusive<c10::ivalue::Future>(type);
    future->markCompleted(run(*node.g(c10::attr::Subgraph)->block(), inputs, frame).at(0).value);
    return plain(future);
  }

  /// Builds or takes apart a container or an object.
  static std::optional<Slots> structure(jit::Node& node, const Slots& inputs) {
    std::vector<c10::IValue> values;
    for (const auto& input : inputs) values.push_back(input.value);
    const auto type = node.outputs().empty() ? nullptr : node.output(0)->type();
    switch (node.kind()) {
      case prim::GetAttr:
        return Slots{plain(values[0].toObjectRef().getAttr(node.s(c10::attr::name)))};
      case prim::SetAttr:
        values[0].toObject()->setAttr(node.s(c10::attr::name), values[1]);
        return Slots{};
      case prim::CreateObject: {
        const auto of = type->expect<c10::ClassType>();
        return Slots{plain(c10::ivalue::Object::create(
            c10::StrongTypePtr(of->compilation_unit(), of), of->numAttributes()))};
      }
      case prim::TupleConstruct:
        return Slots{plain(c10::ivalue::Tuple::create(values))};
      case prim::TupleSlice: {
        const auto& items = values[0].toTupleRef().elements();
        return Slots{plain(c10::ivalue::Tuple::create(std::vector<c10::IValue>(
            items.begin() + node.i(c10::attr::beg), items.begin() + node.i(c10::attr::end))))};
      }
      case prim::DictConstruct: {
        c10::impl::GenericDict dict(type->containedType(0), type->containedType(1));
        for (size_t i = 0; i < values.size(); i += 2) {
          dict.insert_or_assign(values[i], values[i + 1]);
        }
        return Slots{plain(dict)};
      }
      case prim::ListConstruct:
        return Slots{list_of(type->containedType(0), inputs)};
      case prim::ListUnpack:
        return unpack(inputs[0], node.outputs().size());
      default:
        return std::nullopt;
    }
  }

  static Slot list_of(const c10::TypePtr& element, const Slots& items) {
    c10::impl::GenericList list(element);
    List numbers;
    for (const auto& item : items) {
      list.push_back(item.value);
      numbers.push_back(item.number);
    }
    return {list, element->kind() == c10::TypeKind::IntType ? Argument{numbers} : Argument{}};
  }

  static Slots unpack(const Slot& list, size_t count) {
    Slots items;
    for (const auto& item : list.value.toListRef()) items.push_back(plain(item));
    if (items.size() != count) throw Error("a list has another length than the model expects");
    const auto* numbers = list.number.as<List>();
    for (size_t i = 0; numbers != nullptr && numbers->size() == count && i < count; ++i) {
      items[i].number = (*numbers)[i];
    }
    return items;
  }

  Slots operation(jit::Node& node, const Slots& inputs) {
    if (node.maybeOperator() == nullptr) {
      throw Error(std::string("the TorchScript node ") + node.kind().toQualString() +
                  " is not supported");
    }
    const bool only_numbers = computes_a_number(node, inputs);
    std::vector<c10::IValue> stack;
    List symbolic;
    for (const auto& input : inputs) {
      const bool is_written = stack.empty() && node.schema().is_mutable();
      const bool as_number = input.value.isTensor() && !input.number.is_none() && !only_numbers &&
                             !is_written && takes_numbers_as_tensors(node.kind().toQualString());
      stack.push_back(as_number ? wrapped_number(input.value.toTensor().item()) : input.value);
      symbolic.push_back(input.number);
    }
    if (node.schema().is_vararg()) stack.emplace_back(std::ssize(inputs));
    const auto perform = [&] { node.getOperation()(stack); };
    if (only_numbers) {
      perform();
    } else {
      recorder_.record(perform, origin(node), symbolic);
    }
    Slots results;
    for (auto& result : stack) results.push_back(plain(std::move(result)));
    if (results.size() == 1) note_number(node, inputs, only_numbers, results[0]);
    return results;
  }

  /// Tracing does the arithmetic of sizes on tensors, which are no part of the model.
  [[nodiscard]] bool computes_a_number(const jit::Node& node, const Slots& inputs) const {
    static const std::set<std::string> arithmetic = {
        "add",          "add_", "sub",  "sub_",       "mul",   "mul_", "div",
        "floor_divide", "pow",  "neg",  "reciprocal", "rsub",  "to",   "remainder",
        "floor",        "ceil", "sqrt", "trunc",      "detach"};
    if (!options_.restore_numbers) return false;
    if (node.kind() == prim::NumToTensor) return true;
    return arithmetic.contains(node.kind().toUnqualString()) &&
           std::ranges::all_of(inputs, [](const Slot& input) {
             return !input.value.isTensor() || !input.number.is_none();
           });
  }

  void note_number(const jit::Node& node, const Slots& inputs, bool only_numbers, Slot& result) {
    if (only_numbers && could_be_number(result.value)) result.number = literal(result.value);
    if (!options_.keep_size_expressions || result.number.is_none()) return;
    if (node.kind() != c10::aten::size) {
      if (auto expression = expression_for(node, inputs); !expression.is_none()) {
        result.number = std::move(expression);
      }
      return;
    }
    const Argument tensor{Value{recorder_.value_of(inputs[0].value.toTensor())}};
    const auto size = [&](int64_t dim) {
      return Argument{SizeExpression{"size", {tensor, {dim}}}};
    };
    if (auto* sizes = result.number.as<List>()) {
      for (int64_t dim = 0; dim < std::ssize(*sizes); ++dim) (*sizes)[dim] = size(dim);
    } else {
      result.number = size(inputs[1].value.toInt());
    }
  }

  Origin origin(const jit::Node& node) {
    const auto [entry, is_new] = places_.emplace(&node, Origin{});
    if (is_new) entry->second = source_of(node);
    return {module_, entry->second.file, entry->second.line};
  }

  static Origin source_of(const jit::Node& node) {
    const auto range =
        node.sourceRange().findSourceRangeThatGenerated().value_or(node.sourceRange());
    if (!range.source()) return {};
    // A trace keeps the Python stack, innermost first, as "FILE(LINE): FUNCTION". PyTorch's own
    // frames tell the user nothing.
    std::istringstream stack(range.source()->text_str().str());
    for (std::string frame; std::getline(stack, frame);) {
      const size_t open = frame.rfind(".py(");
      if (open == std::string::npos || frame.find("): ", open) == std::string::npos) break;
      if (frame.find("/torch/") != std::string::npos) continue;
      const auto line = std::strtol(&frame[open + 4], nullptr, 10);
      return {"", frame.substr(0, open + 3), static_cast<int>(line)};
    }
    const auto place = range.file_line_col();
    if (!place) return {};
    return {"", std::get<0>(*place), static_cast<int>(std::get<1>(*place))};
  }

  const WalkOptions& options_;
  Recorder& recorder_;
  std::unordered_map<const c10::ivalue::Object*, std::string> paths_;
  std::unordered_map<const jit::Node*, Origin> places_;
  std::string module_;
  int64_t steps_ = 0;
};

}  // namespace

c10::IValue walk_forward(const jit::Module& module, const std::vector<c10::IValue>& arguments,
                         const WalkOptions& options, Recorder& recorder) {
  Slots slots;
  for (const auto& argument : arguments) slots.push_back(plain(argument));
  auto& forward = module.get_method("forward").function();
  return Walker(module, options, recorder).call(forward, slots).at(0).value;
}

}  // namespace torch_reduce
