#pragma once

#include <ATen/core/ivalue.h>

#include <map>
#include <vector>

#include "graph/evaluator.h"
#include "graph/store.h"

namespace torch_reduce {

/// One eager run of a program. A subclass can watch it.
class Execution {
 public:
  Execution(const Program& program, const Store& store);
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  virtual ~Execution() = default;

  /// Creates the bases and runs the view steps. Returns the function's arguments; or with
  /// `loads_late` none, and large weights then take memory only from their first use to their last.
  std::vector<at::Tensor> make_inputs(bool loads_late = false);
  /// Runs the remaining calls. Returns the outputs.
  std::vector<at::Tensor> run();
  /// A seeded random gradient for each output that requires one.
  [[nodiscard]] std::vector<at::Tensor> output_gradients(
      const std::vector<at::Tensor>& outputs) const;
  /// The gradient of each input that requires one.
  static std::vector<at::Tensor> gradients(std::vector<at::Tensor> inputs,
                                           std::vector<at::Tensor> outputs,
                                           const std::vector<at::Tensor>& output_gradients);

  /// The call that runs now, or that threw.
  [[nodiscard]] size_t position() const { return position_; }

 protected:
  [[nodiscard]] const Call& call() const { return program_.calls[position_]; }
  /// Values are freed after their last use.
  const at::Tensor& value(ValueId id);

  virtual void on_defined(ValueId /*id*/, const at::Tensor& /*tensor*/) {}
  /// Called before each call. True ends the run there.
  virtual bool should_pause() { return false; }
  void keep_until(ValueId id, size_t call);

 private:
  void step();
  void define(const Argument& target, const c10::IValue& result);

  const Program& program_;
  const Store& store_;
  std::map<ValueId, at::Tensor> values_;
  std::map<ValueId, const Base*> unloaded_;
  std::map<ValueId, size_t> last_use_;
  size_t position_ = 0;
};

/// Evaluates in this process, so an op that kills it kills the caller.
class LibTorchEvaluator : public Evaluator {
 public:
  explicit LibTorchEvaluator(const Store& store) : store_(store) {}
  Evaluation evaluate(const Program& program, const std::vector<Probe>& probes) override;

 private:
  const Store& store_;
};

}  // namespace torch_reduce
