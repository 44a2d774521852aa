#include "graph/libtorch/recorder.h"

#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include "graph/libtorch/convert.h"
#include "graph/limits.h"
#include "graph/size_expression.h"
#include "support/error.h"

namespace torch_reduce {
namespace {

// RecordFunction takes plain function pointers, so its callbacks find the recorder here.
thread_local Recorder* active_recorder = nullptr;

}  // namespace

Recorder::Known& Recorder::known(const at::Tensor& tensor) {
  const Known fresh{.pin = decltype(Known::pin)(tensor.getIntrusivePtr())};
  return tensors_.emplace(tensor.unsafeGetTensorImpl(), fresh).first->second;
}

void Recorder::label(const at::Tensor& tensor, Role role, const std::string& name) {
  Known& entry = known(tensor);
  entry.role = role;
  entry.name = name;
}

ValueId Recorder::value_of(const at::Tensor& tensor) {
  Known& entry = known(tensor);
  if (!entry.id) {
    entry.id = next_id_++;
    sizes_[*entry.id] = tensor.is_nested() ? Sizes{} : tensor.sizes().vec();
    Recorded input = inspector_.record(*entry.id, tensor, store_);
    input.role = entry.role;
    input.name = entry.name;
    capture_.inputs.push_back(std::move(input));
  }
  return *entry.id;
}

bool Recorder::is_computed(const at::Tensor& tensor) {
  const auto id = known(tensor).id;
  return id && computed_.contains(*id);
}

void Recorder::expose(const at::Tensor& tensor) {
  exposed_.push_back(value_of(tensor));
}

void Recorder::record(const std::function<void()>& action, const Origin& origin,
                      const List& symbolic) {
  origin_ = origin;
  symbolic_ = symbolic;
  const auto begin = [](const at::RecordFunction& event) -> std::unique_ptr<at::ObserverContext> {
    active_recorder->begin_call(event);
    return nullptr;
  };
  const auto end = [](const at::RecordFunction& event, at::ObserverContext* /*context*/) {
    active_recorder->end_call(event);
  };
  {
    active_recorder = this;
    const auto handle = at::addThreadLocalCallback(at::RecordFunctionCallback(begin, end)
                                                       .needsInputs(true)
                                                       .needsOutputs(true)
                                                       .scopes({at::RecordScope::FUNCTION}));
    const auto remove = c10::make_scope_exit([&] { at::removeCallback(handle); });
    action();
  }
  if (problem_) std::rethrow_exception(problem_);
  if (std::ssize(capture_.program.calls) > kMostOps) {
    throw Error("the model makes more than " + std::to_string(kMostOps) +
                " op calls, which is the limit; it may loop without end");
  }
}

void Recorder::begin_call(const at::RecordFunction& event) {
  // Autograd's engine has events of its own around the ops.
  const auto schema = event.operator_schema();
  if (!schema || depth_++ > 0 || problem_) return;
  try {
    auto& op = ops_[{schema->name(), schema->overload_name()}];
    if (!op) op = describe_op(schema->name(), schema->overload_name());
    Call call{
        .op = op, .context = {.grad_enabled = c10::GradMode::is_enabled()}, .origin = origin_};
    const auto name_tensor = [&](const at::Tensor& tensor) -> Argument {
      if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
        return to_argument(tensor.item(), c10::NumberType::get(), {});
      }
      return {Value{value_of(tensor)}};
    };
    const auto inputs = event.inputs();
    const size_t count = schema->arguments().size();
    for (size_t i = 0; i < count; ++i) {
      call.arguments.push_back(to_argument(inputs.at(inputs.size() - count + i),
                                           schema->arguments()[i].real_type(), name_tensor));
    }
    keep_size_expressions(call);
    open_call_ = std::move(call);
  } catch (const std::exception&) {
    problem_ = std::current_exception();
  }
}

void Recorder::keep_size_expressions(Call& call) const {
  if (symbolic_.size() != call.arguments.size()) return;
  for (size_t i = 0; i < symbolic_.size(); ++i) {
    if (values_in(symbolic_[i]).empty()) continue;
    // A list may have changed since its expressions were noted.
    const auto folded = fold_sizes(symbolic_[i], [&](ValueId id) { return sizes_.at(id); });
    if (folded == call.arguments[i]) call.arguments[i] = symbolic_[i];
  }
}

void Recorder::end_call(const at::RecordFunction& event) {
  if (!event.operator_schema()) return;
  if (depth_ == 1 && open_call_) {
    try {
      Call call = *std::exchange(open_call_, std::nullopt);
      const auto define = [&](const at::Tensor& tensor) -> Argument {
        sizes_[next_id_] = inspector_.type_of(tensor).sizes;
        known(tensor).id = next_id_;
        return {Value{next_id_++}};
      };
      for (const auto& output : event.outputs()) {
        const bool has_tensors = output.isTensor() || output.isTensorList();
        call.results.push_back(has_tensors ? to_argument(output, c10::AnyType::get(), define)
                                           : Argument{});
      }
      if (std::ranges::any_of(call.operands(), [&](ValueId operand) {
            return !sizes_.at(operand).empty() || computed_.contains(operand);
          })) {
        std::ranges::copy(call.defined(), std::inserter(computed_, computed_.end()));
      }
      // What is left out, such as `item`, only steers the model; its effect is in later calls.
      if (!call.defined().empty() || !call.written().empty()) {
        capture_.program.calls.push_back(std::move(call));
      }
    } catch (const std::exception&) {
      problem_ = std::current_exception();
    }
  }
  --depth_;
}

Capture Recorder::finish(const std::vector<at::Tensor>& outputs) && {
  auto& values = capture_.program.outputs;
  for (const auto& output : outputs) values.push_back(value_of(output));
  std::set<ValueId> listed(values.begin(), values.end());
  std::ranges::copy_if(exposed_, std::back_inserter(values),
                       [&](ValueId value) { return listed.insert(value).second; });
  return std::move(capture_);
}

}  // namespace torch_reduce
