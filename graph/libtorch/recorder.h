#pragma once

#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>

#include <exception>
#include <map>
#include <set>

#include "graph/evaluator.h"
#include "graph/libtorch/tensors.h"

namespace torch_reduce {

/// Writes down the outermost dispatcher calls that this thread makes. A tensor that no recorded
/// call made becomes an input.
class Recorder {
 public:
  explicit Recorder(const Store& store) : store_(store) {}

  /// What to call a tensor, should it turn out to be used.
  void label(const at::Tensor& tensor, Role role, const std::string& name);
  ValueId value_of(const at::Tensor& tensor);

  /// `symbolic` may hold, for each argument of the call that `action` makes, the same argument
  /// with size expressions.
  void record(const std::function<void()>& action, const Origin& origin = {},
              const List& symbolic = {});

  /// Whether recorded calls computed it from more than numbers, as a trace's sizes are.
  bool is_computed(const at::Tensor& tensor);
  /// Makes it a further output, after those given to `finish`.
  void expose(const at::Tensor& tensor);

  Capture finish(const std::vector<at::Tensor>& outputs) &&;

 private:
  struct Known {
    c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> pin;
    std::optional<ValueId> id;
    Role role = Role::weight;
    std::string name = "constant";
  };

  Known& known(const at::Tensor& tensor);
  void begin_call(const at::RecordFunction& event);
  void end_call(const at::RecordFunction& event);
  void keep_size_expressions(Call& call) const;

  const Store& store_;
  TensorInspector inspector_;
  std::map<const c10::TensorImpl*, Known> tensors_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<const Op>> ops_;
  std::map<ValueId, Sizes> sizes_;
  std::set<ValueId> computed_;
  std::vector<ValueId> exposed_;
  Capture capture_;
  ValueId next_id_ = 0;

  // The state of `record`.
  int depth_ = 0;
  std::optional<Call> open_call_;
  Origin origin_;
  List symbolic_;
  std::exception_ptr problem_;  // LibTorch swallows what a callback throws.
};

}  // namespace torch_reduce
