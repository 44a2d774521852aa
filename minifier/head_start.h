#pragma once

#include "minifier/graph_form.h"

namespace torch_reduce {

/// A smaller model compiles hardly slower than its parts.
constexpr int64_t kLeastOpsForHeadStart = 100;

/// Is told a graph with which the search will probably end.
using OnLikelyResult = std::function<void(const Failing&)>;

/// Until the verdict on a large model is in, gives the idle jobs the checks that its reduction
/// will make if it has a wrong value. They only fill the checker's memory, so a wrong guess
/// costs time but cannot change a result.
void take_head_start(const Graph& model, const GraphChecker::Pending& verdict, const Target& target,
                     GraphChecker& checker, Toolkit tools, const OnLikelyResult& on_likely);

}  // namespace torch_reduce
