#pragma once

#include "minifier/graph_form.h"

namespace torch_reduce {

/// A smaller model compiles hardly slower than its parts.
constexpr int64_t kLeastOpsForHeadStart = 100;

struct HeadStart {
  /// Is told a graph with which the search will probably end.
  std::function<void(const Failing&)> on_likely;
  /// How the program that the model is from has gone wrong. Without that, a wrong value is guessed.
  std::optional<Symptom> expected;
};

/// Until the verdict on a model is in, gives the idle jobs the checks that its reduction will make.
/// They only fill the checker's memory, so a wrong guess costs time but cannot change a result.
void take_head_start(const Graph& model, const GraphChecker::Pending& verdict, const Target& target,
                     GraphChecker& checker, Toolkit tools, const HeadStart& head_start);

}  // namespace torch_reduce
