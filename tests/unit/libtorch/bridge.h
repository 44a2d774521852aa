#pragma once

#include <functional>
#include <memory>

#include "graph/evaluator.h"
#include "graph/store.h"

// All that the unit tests need of LibTorch, so that only one of their files includes it.
namespace torch_reduce::testing {

/// Compiles `source`, a TorchScript `def forward(self, ...)`, and captures it.
Program capture_source(const std::string& source, const std::vector<std::string>& specs,
                       const Store& store, bool keep_size_expressions = false);

/// Where such a model leaves its results, once it is loaded for that device.
std::vector<std::string> devices_of_results(const std::string& source,
                                            const std::vector<std::string>& specs,
                                            const std::string& device, const Store& store);

std::unique_ptr<Evaluator> make_evaluator(const Store& store);

/// The elements of each output.
std::vector<std::vector<double>> results_of(const Program& program, const Store& store);

/// The program after a trip through model.pt and inputs.pt.
Program through_torchscript(const Program& program, const Store& store);

}  // namespace torch_reduce::testing
