#include "oracles/libtorch/rounding.h"

#include <ATen/ATen.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/ScopeExit.h>

#include "graph/dead_code.h"
#include "graph/libtorch/convert.h"
#include "graph/libtorch/execution.h"
#include "oracles/libtorch/jitter.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

using Stack = Execution::Stack;

// In units in the last place. Wide types can afford far more than real rounding does.
constexpr double kWideJitter = 16;
constexpr double kHalfJitter = 1.5;
constexpr double kTf32Jitter = 1 << 13;
// The error of a plain running sum grows with the root of its length. Up to this length the
// jitter above covers it.
constexpr double kLongSum = 1 << 14;

bool is_inexact(at::ScalarType type) {
  return (at::isFloatingType(type) || at::isComplexType(type)) && at::elementSize(type) > 1;
}

at::ScalarType widened(at::ScalarType type) {
  if (!is_inexact(type)) return type;
  return at::isComplexType(type) ? at::kComplexDouble : at::kDouble;
}

void transform_tensors(c10::IValue& value, const std::function<at::Tensor(const at::Tensor&)>& f) {
  if (value.isTensorList()) {
    auto tensors = value.toTensorVector();
    for (auto& tensor : tensors) tensor = f(tensor);
    value = tensors;
  } else if (value.isTensor() && value.toTensor().defined() &&
             !value.toTensor().unsafeGetTensorImpl()->is_wrapped_number()) {
    value = f(value.toTensor());
  }
}

std::vector<at::Tensor> inexact_tensors(const Stack& stack) {
  auto tensors = tensors_in(c10::ivalue::Tuple::create(stack));
  std::erase_if(tensors,
                [](const at::Tensor& tensor) { return !is_inexact(tensor.scalar_type()); });
  return tensors;
}

/// Whether a sample of the results' elements all occur among the operands'. In fp64 that is no
/// accident. Zeros say nothing, so they are left out.
bool copies_elements(const std::vector<at::Tensor>& operands, const at::Tensor& result) {
  constexpr int64_t kSampled = 8;
  const at::NoGradGuard no_grad;
  const auto flat = result.reshape(-1);
  const auto spaced = flat.slice(0, 0, std::nullopt, (flat.numel() / 1021) + 1).abs().cpu();
  const auto telling = spaced.masked_select(spaced.gt(0));
  for (int64_t i = 0; i < telling.numel(); i += (telling.numel() / kSampled) + 1) {
    const auto element = telling[i].item<double>();
    if (std::ranges::none_of(operands, [&](const at::Tensor& operand) {
          // abs would copy a whole weight.
          const auto found = operand.is_complex() ? operand.abs().eq(element)
                                                  : operand.eq(element) | operand.eq(-element);
          return found.any().item<bool>();
        })) {
      return false;
    }
  }
  return telling.numel() > 0;
}

class ExactExecution : public Execution {
 public:
  ExactExecution(const Program& program, const Store& store, std::vector<bool>& only_moves)
      : Execution(program, store), only_moves_(only_moves) {
    for (const Call& call : program.calls) {
      for (const ValueId id : changed_by(call)) needs_identity_.insert(program.type(id).storage);
    }
    for (const ValueId id : program.differentiable) {
      needs_identity_.insert(program.type(id).storage);
    }
  }

 protected:
  /// A base that is only read is widened for each call, so that the weights are never all wide.
  at::Tensor create(const Base& base) override {
    const auto tensor = Execution::create(base);
    return needs_identity_.contains(program().type(base.id).storage) ? widen(tensor) : tensor;
  }

  void invoke(const c10::OperatorHandle& op, Stack& stack) override {
    if (call().op->random && program().is_random()) {
      invoke_in_own_dtype(op, stack);
      return;
    }
    if (call().op->overload == "dtype" && call().op->name == "aten::view") {
      throw std::runtime_error("reinterpreted bits have no wider form");
    }
    for (size_t i = 0; i < stack.size(); ++i) {
      const auto* constant = call().arguments[i].as<Constant>();
      if (constant != nullptr && constant->kind == Constant::Kind::dtype) {
        stack[i] = widened(scalar_type(constant->name));
      }
    }
    for (auto& operand : stack) transform_tensors(operand, widen);
    const auto operands = inexact_tensors(stack);
    const auto default_dtype = at::get_default_dtype();
    const auto restore = c10::make_scope_exit([&] { at::set_default_dtype(default_dtype); });
    at::set_default_dtype(caffe2::TypeMeta::Make<double>());
    op.callBoxed(stack);
    for (auto& result : stack) transform_tensors(result, widen);
    only_moves_[position()] =
        call().written().empty() &&
        std::ranges::all_of(inexact_tensors(stack), [&](const at::Tensor& result) {
          return std::ranges::any_of(operands, [&](auto& in) { return in.is_alias_of(result); }) ||
                 copies_elements(operands, result);
        });
  }

 private:
  static at::Tensor widen(const at::Tensor& tensor) {
    return tensor.to(widened(tensor.scalar_type()));
  }

  /// Random numbers are drawn differently for each dtype.
  void invoke_in_own_dtype(const c10::OperatorHandle& op, Stack& stack) {
    const c10::IValue first = stack.empty() ? c10::IValue() : stack[0];
    for (size_t i = 0; i < stack.size(); ++i) {
      if (const auto* operand = call().arguments[i].as<Value>()) {
        stack[i] = stack[i].toTensor().to(scalar_type(program().type(operand->id).dtype));
      }
    }
    op.callBoxed(stack);
    for (auto& result : stack) transform_tensors(result, widen);
    if (!call().written().empty()) stack[0] = first.toTensor().copy_(stack[0].toTensor());
  }

  std::vector<bool>& only_moves_;
  std::set<int> needs_identity_;  // Storages that are written, or get a gradient.
};

class JitteredExecution : public Execution {
 public:
  JitteredExecution(const Program& program, const Store& store, const std::vector<bool>& only_moves,
                    Tf32 tf32, int sample)
      : Execution(program, store), only_moves_(only_moves), tf32_(tf32), jitter_(sample) {}

 protected:
  void invoke(const c10::OperatorHandle& op, Stack& stack) override {
    const bool rounds = !only_moves_[position()] && !call().makes_input && makes_new_floats();
    // An op that sums can lose everything to cancellation, which only shows from its operands.
    if (rounds && !is_pointwise(op)) jitter_operands(stack);
    Execution::invoke(op, stack);
    if (allocates_without_writing(call())) {
      const auto& fresh = stack[0].toTensor();
      fresh.variable_data().fill_(is_inexact(fresh.scalar_type()) ? at::Scalar(NAN) : 99);
    } else if (rounds) {
      for (const auto& result : inexact_tensors(stack)) jitter_result(result);
      for (const ValueId id : call().defined()) jittered_.insert(program().type(id).storage);
    }
  }

 private:
  [[nodiscard]] bool makes_new_floats() const {
    const auto is_new = [&](ValueId result) {
      const TensorType& type = program().type(result);
      return dtype_named(type.dtype).is_inexact() &&
             std::ranges::none_of(call().operands(), [&](ValueId operand) {
               return program().type(operand).storage == type.storage;
             });
    };
    return !call().written().empty() || std::ranges::any_of(call().defined(), is_new);
  }

  [[nodiscard]] bool may_use_tf32() const {
    const auto mentions = [&](std::initializer_list<std::string_view> parts) {
      return std::ranges::any_of(parts, [&](auto part) { return contains(call().op->name, part); });
    };
    return (tf32_.convolutions && mentions({"conv", "lstm", "gru", "rnn"})) ||
           (tf32_.products && mentions({"mm", "matmul", "linear", "einsum", "attention"}));
  }

  [[nodiscard]] double units_for(const at::Tensor& tensor) const {
    const auto real = at::toRealValueType(tensor.scalar_type());
    if (at::elementSize(real) == 2) return kHalfJitter;
    return real == at::kFloat && may_use_tf32() ? kTf32Jitter : kWideJitter;
  }

  void jitter_operands(Stack& stack) {
    const auto changed = changed_by(call());
    for (size_t i = 0; i < stack.size(); ++i) {
      const auto operands = values_in(call().arguments[i]);
      const auto is_settled = [&](ValueId operand) {
        return std::ranges::count(changed, operand) > 0 ||
               (jittered_.contains(program().type(operand).storage) && !may_use_tf32());
      };
      if (std::ranges::all_of(operands, is_settled)) continue;
      transform_tensors(stack[i], [&](const at::Tensor& operand) {
        const bool is_float = is_inexact(operand.scalar_type());
        return is_float ? jitter_.moved(operand, units_for(operand)) : operand;
      });
    }
  }

  void jitter_result(const at::Tensor& result) {
    const double units = units_for(result);
    double terms = 1;
    for (const ValueId operand : call().operands()) {
      terms = std::max(terms, static_cast<double>(program().type(operand).elements()) /
                                  std::max(static_cast<double>(result.numel()), 1.0));
    }
    // Halves are summed in float32, and TF32 rounds operands only.
    const double forward =
        units == kHalfJitter ? units : kWideJitter * std::sqrt(std::max(terms / kLongSum, 1.0));
    jitter_.move(result, forward);
    if (!result.requires_grad()) return;
    result.register_hook([this, units](const at::Tensor& gradient) {
      return gradient.defined() ? jitter_.moved(gradient, units) : gradient;
    });
  }

  const std::vector<bool>& only_moves_;
  Tf32 tf32_;
  Jitter jitter_;
  std::set<int> jittered_;  // Storages.
};

std::optional<Run> complete(Execution& execution, bool with_gradients) {
  try {
    const auto inputs = execution.make_inputs();
    const auto outputs = execution.run();
    if (!with_gradients) return make_run(inputs, outputs, {});
    return make_run(inputs, outputs,
                    Execution::gradients(inputs, outputs, execution.output_gradients(outputs)));
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace

bool allocates_without_writing(const Call& call) {
  return call.op->is_aten() && contains(call.op->name, "empty");
}

RoundingModel::RoundingModel(const Program& program, const Store& store, bool gradients, Tf32 tf32)
    : program_(program),
      store_(store),
      gradients_(gradients),
      tf32_(tf32),
      only_moves_(program.calls.size()) {
  ExactExecution execution(program, store, only_moves_);
  exact_ = complete(execution, gradients);
}

std::optional<Run> RoundingModel::sample(int number) const {
  JitteredExecution execution(program_, store_, only_moves_, tf32_, number);
  return complete(execution, gradients_);
}

}  // namespace torch_reduce
