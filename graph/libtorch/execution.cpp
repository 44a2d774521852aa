#include "graph/libtorch/execution.h"

#include <ATen/Context.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>

#include "graph/footprint.h"
#include "graph/libtorch/convert.h"
#include "graph/libtorch/tensors.h"
#include "graph/size_expression.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

class AutocastScope {
 public:
  AutocastScope(const std::string& dtype, const Program& program) {
    if (dtype.empty() || program.bases.empty()) return;
    device_ = at::Device(program.bases.front().device).type();
    at::autocast::set_autocast_dtype(*device_, scalar_type(dtype));
    at::autocast::set_autocast_enabled(*device_, true);
  }
  AutocastScope(const AutocastScope&) = delete;
  AutocastScope& operator=(const AutocastScope&) = delete;
  ~AutocastScope() {
    if (!device_) return;
    at::autocast::set_autocast_enabled(*device_, false);
    at::autocast::clear_cache();
  }

 private:
  std::optional<at::DeviceType> device_;
};

class Inspection : public Execution {
 public:
  Inspection(const Program& program, const Store& store, const std::vector<Probe>& probes)
      : Execution(program, store), store_(store), has_probes_(!probes.empty()) {
    for (const Probe& probe : probes) {
      keep_until(probe.value, probe.before_call);
      probes_.emplace(probe.before_call, probe.value);
    }
  }

  Evaluation result() && {
    try {
      make_inputs(/*loads_late=*/true);
      run();
      should_pause();
      // Reading a result back makes an asynchronous device report its errors now.
      if (last_.defined() && !last_.is_cpu()) at::empty({1}, last_.options()).cpu();
    } catch (const Error& problem) {
      if (problem.cause() == Cause::cannot_write) throw;
      evaluation_.failure = {position(), problem.what(), problem.cause() == Cause::unknown_op};
    } catch (const std::exception& problem) {
      const auto message = plain_message(problem);
      // The CPU's allocator has no type of exception for it.
      const bool is_exhausted = dynamic_cast<const c10::OutOfMemoryError*>(&problem) != nullptr ||
                                contains(message, "can't allocate memory");
      evaluation_.failure = {position(), message, false, is_exhausted};
    }
    return std::move(evaluation_);
  }

 protected:
  void on_defined(ValueId id, const at::Tensor& tensor) override {
    evaluation_.types[id] = inspector_.type_of(tensor);
    last_ = tensor;
  }

  bool should_pause() override {
    for (auto due = probes_.begin(); due != probes_.end() && due->first <= position();) {
      evaluation_.recorded.push_back(inspector_.record(due->second, value(due->second), store_));
      due = probes_.erase(due);
    }
    return has_probes_ && probes_.empty();
  }

 private:
  const Store& store_;
  bool has_probes_;
  std::multimap<size_t, ValueId> probes_;
  TensorInspector inspector_;
  Evaluation evaluation_;
  at::Tensor last_;
};

}  // namespace

Execution::Execution(const Program& program, const Store& store)
    : program_(program), store_(store) {
  for (size_t i = 0; i < program.calls.size(); ++i) {
    for (const ValueId operand : program.calls[i].operands()) last_use_[operand] = i;
  }
  for (const ValueId output : program.outputs) last_use_[output] = program.calls.size();
}

void Execution::keep_until(ValueId id, size_t call) {
  last_use_[id] = std::max(last_use_[id], call);
}

const at::Tensor& Execution::value(ValueId id) {
  if (const auto waiting = unloaded_.extract(id)) {
    define({Value{id}}, create_base(*waiting.mapped(), store_));
  }
  return values_.at(id);
}

std::vector<at::Tensor> Execution::make_inputs(bool loads_late) {
  at::manual_seed(program_.seed);
  for (const auto& base : program_.bases) {
    unloaded_[base.id] = &base;
    if (!loads_late || !is_loaded_late(base)) value(base.id);
  }
  while (position_ < program_.first_op()) step();
  std::vector<at::Tensor> inputs;
  for (const ValueId id : program_.inputs()) {
    if (program_.differentiable.contains(id)) on_defined(id, value(id).requires_grad_());
    if (!loads_late) inputs.push_back(value(id));
  }
  return inputs;
}

std::vector<at::Tensor> Execution::run() {
  at::manual_seed(program_.seed);
  while (position_ < program_.calls.size()) {
    if (should_pause()) return {};
    step();
  }
  std::vector<at::Tensor> outputs;
  outputs.reserve(program_.outputs.size());
  for (const ValueId output : program_.outputs) outputs.push_back(value(output));
  return outputs;
}

void Execution::step() {
  const Op& op = *call().op;
  const auto handle = c10::Dispatcher::singleton().findSchema({op.name, op.overload});
  if (!handle || handle->schema().arguments().size() != call().arguments.size()) {
    throw Error("this LibTorch does not know the op " + op.name + "." + op.overload,
                Cause::unknown_op);
  }
  std::vector<c10::IValue> stack;
  for (size_t i = 0; i < call().arguments.size(); ++i) {
    const auto argument =
        fold_sizes(call().arguments[i], [&](ValueId id) { return value(id).sizes().vec(); });
    stack.push_back(to_ivalue(argument, handle->schema().arguments()[i].type(),
                              [&](ValueId id) { return value(id); }));
  }
  const c10::AutoGradMode grad_mode(call().context.grad_enabled);
  const AutocastScope autocast(call().context.autocast, program_);
  handle->callBoxed(stack);
  for (size_t i = 0; i < call().results.size(); ++i) define(call().results[i], stack.at(i));
  for (const ValueId operand : call().operands()) {
    if (last_use_[operand] == position_ && !call().makes_input) values_.erase(operand);
  }
  ++position_;
}

void Execution::define(const Argument& target, const c10::IValue& result) {
  if (const auto* items = target.as<List>()) {
    const auto results = result.toListRef();
    if (results.size() != items->size()) throw Error("the number of results has changed");
    for (size_t i = 0; i < items->size(); ++i) define((*items)[i], results[i]);
  } else if (const auto* named = target.as<Value>()) {
    if (!result.isTensor() || !result.toTensor().defined()) throw Error("a result is missing");
    values_[named->id] = result.toTensor();
    on_defined(named->id, result.toTensor());
  }
}

std::vector<at::Tensor> Execution::output_gradients(const std::vector<at::Tensor>& outputs) const {
  std::vector<at::Tensor> gradients;
  at::manual_seed(program_.seed);
  for (const auto& output : outputs) {
    if (output.requires_grad()) gradients.push_back(at::randn(output.sizes()).to(output.options()));
  }
  return gradients;
}

std::vector<at::Tensor> Execution::gradients(std::vector<at::Tensor> inputs,
                                             std::vector<at::Tensor> outputs,
                                             const std::vector<at::Tensor>& output_gradients) {
  const auto is_constant = [](const at::Tensor& tensor) { return !tensor.requires_grad(); };
  // A constant input comes to require grad when such a value is written into it.
  std::erase_if(inputs, [&](auto& input) { return is_constant(input) || !input.is_leaf(); });
  std::erase_if(outputs, is_constant);
  if (inputs.empty() || outputs.empty()) return {};
  auto found = torch::autograd::grad(outputs, inputs, output_gradients, false, false,
                                     /*allow_unused=*/true);
  for (size_t i = 0; i < found.size(); ++i) {
    if (!found[i].defined()) found[i] = at::zeros_like(inputs[i]);
  }
  return found;
}

Evaluation LibTorchEvaluator::evaluate(const Program& program, const std::vector<Probe>& probes) {
  return Inspection(program, store_, probes).result();
}

}  // namespace torch_reduce
