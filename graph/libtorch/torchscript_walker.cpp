#include "graph/libtorch/torchscript_walker.h"

#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/ir/constants.h>

#include "graph/libtorch/convert.h"
#include "graph/libtorch/respell.h"
#include "graph/libtorch/torchscript_values.h"
#include "graph/limits.h"
#include "support/error.h"

namespace torch_reduce {
namespace {

namespace jit = torch::jit;
namespace prim = c10::prim;

using Frame = std::unordered_map<const jit::Value*, JitValue>;

/// These fill new memory without any ATen call, so their result is a constant of the model.
bool makes_a_literal(const jit::Node& node, const JitValues& inputs) {
  const std::string_view name = node.kind().toQualString();
  return (name == "aten::tensor" || name == "aten::as_tensor") && !inputs.at(0).value.isTensor();
}

bool reads_elements(const jit::Node& node) {
  static const std::set<std::string> names = {
      "prim::tolist",     "aten::item",           "aten::Bool",        "aten::Int",
      "aten::Float",      "aten::equal",          "aten::allclose",    "aten::Complex",
      "aten::is_nonzero", "aten::ScalarImplicit", "aten::IntImplicit", "aten::FloatImplicit"};
  return names.contains(node.kind().toQualString());
}

class Walker {
 public:
  Walker(const jit::Module& module, const WalkOptions& options, Recorder& recorder)
      : options_(options), recorder_(recorder) {
    for (const auto& [name, child] : module.named_modules()) paths_[child._ivalue().get()] = name;
  }

  JitValues call(jit::Function& function, const JitValues& arguments) {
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
  JitValues run(jit::Block& block, const JitValues& arguments, Frame& frame) {
    const auto read = [&](at::ArrayRef<jit::Value*> values) {
      JitValues items;
      for (const auto* value : values) items.push_back(frame.at(value));
      return items;
    };
    const auto write = [&](at::ArrayRef<jit::Value*> values, const JitValues& items) {
      for (size_t i = 0; i < values.size(); ++i) frame[values[i]] = items.at(i);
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
    if (++steps_ > kMostTorchScriptSteps) {
      throw Error("the model runs more than " + std::to_string(kMostTorchScriptSteps) +
                  " TorchScript steps, which is the limit; it may loop without end");
    }
  }

  JitValues call_method(const std::string& name, const JitValues& inputs) {
    return call(inputs[0].value.toObjectRef().type()->getMethod(name), inputs);
  }

  JitValues run(jit::Node& node, const JitValues& inputs, Frame& frame) {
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
      case c10::aten::warn:
        return {};
      case prim::unchecked_cast:
        return inputs;
      case prim::Uninitialized:
        return {JitValue{}};
      case prim::isinstance:
        return {plain(std::ranges::any_of(node.tys(c10::attr::types), [&](const auto& type) {
          return inputs[0].value.type()->isSubtypeOf(*type);
        }))};
      default:
        if (auto results = structure(node, inputs)) return *results;
        return operation(node, inputs);
    }
  }

  JitValue constant(jit::Node& node) const {
    JitValue item = plain(jit::toIValue(node.output()).value_or(c10::IValue()));
    if (options_.restore_numbers && could_be_number(item.value) &&
        item.value.toTensor().scalar_type() != at::kFloat) {
      item.number = literal(item.value);
    }
    return item;
  }

  JitValues loop(jit::Block& body, const JitValues& inputs, Frame& frame) {
    // The body takes (counter, carried...) and gives (go on, carried...).
    JitValues state(inputs.begin() + 1, inputs.end());
    for (int64_t i = 0; i < inputs[0].value.toInt() && state[0].value.toBool(); ++i) {
      state[0] = plain(i);
      state = run(body, state, frame);
    }
    return {state.begin() + 1, state.end()};
  }

  JitValue fork(jit::Node& node, const JitValues& inputs) {
    Frame frame;
    const auto type = node.output()->type()->containedType(0);
    auto future = c10::make_intrusive<c10::ivalue::Future>(type);
    future->markCompleted(run(*node.g(c10::attr::Subgraph)->block(), inputs, frame).at(0).value);
    return plain(future);
  }

  at::Tensor detached(const at::Tensor& tensor, const jit::Node& node) {
    at::Tensor result;
    recorder_.record([&] { result = tensor.detach(); }, origin(node));
    return result;
  }

  /// The numbers are fixed in later calls. What computes them must be compared all the same.
  void expose_what_is_read(const jit::Node& node, const JitValues& inputs) {
    for (const auto& input : inputs) {
      if (!input.value.isTensor() || !recorder_.is_computed(input.value.toTensor())) continue;
      const at::Tensor& tensor = input.value.toTensor();
      recorder_.expose(tensor.requires_grad() ? detached(tensor, node) : tensor);
    }
  }

  JitValues operation(jit::Node& node, const JitValues& inputs) {
    // `.data` is no ATen call, so what computed the tensor would seem unused.
    if (node.kind() == c10::Symbol::prim("data") &&
        recorder_.is_computed(inputs[0].value.toTensor())) {
      return {plain(detached(inputs[0].value.toTensor(), node))};
    }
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
    // As in the interpreter: an operation that is made for its node knows the count already.
    if (node.schema().is_vararg() && node.getOperator().hasOperation()) {
      stack.emplace_back(std::ssize(inputs));
    }
    if (options_.exposes_what_is_read && reads_elements(node)) expose_what_is_read(node, inputs);
    const auto perform = [&] { node.getOperation()(stack); };
    if (only_numbers || makes_a_literal(node, inputs)) {
      perform();
    } else {
      recorder_.record(perform, origin(node), symbolic);
    }
    JitValues results;
    for (auto& result : stack) results.push_back(plain(std::move(result)));
    if (results.size() == 1) note_number(node, inputs, only_numbers, results[0]);
    return results;
  }

  /// Tracing does the arithmetic of sizes on tensors, which are no part of the model.
  [[nodiscard]] bool computes_a_number(const jit::Node& node, const JitValues& inputs) const {
    static const std::set<std::string> arithmetic = {
        "add",          "add_", "sub",  "sub_",       "mul",   "mul_", "div",
        "floor_divide", "pow",  "neg",  "reciprocal", "rsub",  "to",   "remainder",
        "floor",        "ceil", "sqrt", "trunc",      "detach"};
    if (!options_.restore_numbers) return false;
    if (node.kind() == prim::NumToTensor) return true;
    return arithmetic.contains(node.kind().toUnqualString()) &&
           std::ranges::all_of(inputs, [](const JitValue& input) {
             return !input.value.isTensor() || !input.number.is_none();
           });
  }

  void note_number(const jit::Node& node, const JitValues& inputs, bool only_numbers,
                   JitValue& result) {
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
  JitValues items;
  for (const auto& argument : arguments) items.push_back(plain(argument));
  auto& forward = module.get_method("forward").function();
  return Walker(module, options, recorder).call(forward, items).at(0).value;
}

}  // namespace torch_reduce
