#pragma once

#include <gmock/gmock.h>

#include "minifier/graph_form.h"
#include "support/error.h"
#include "workers/eager_client.h"

namespace torch_reduce::testing {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

using Fault = std::function<bool(const Graph&)>;

/// Finds a wrong value in the graphs that the fault picks.
class FakeOracle : public Oracle {
 public:
  explicit FakeOracle(Fault fault) : fault_(std::move(fault)) {}
  Outcome check(const Graph& graph, const Target& target, const std::stop_token& stop) override;

 private:
  Fault fault_;
};

/// The first call of the op, by its name without "aten::"; null if there is none.
const Call* find_call(const Graph& graph, const std::string& op);
/// The type of that call's first operand.
const TensorType* operand_of(const Graph& graph, const std::string& op);
Fault has_ops(std::vector<std::string> ops);

/// The message of the Error that `action` throws; empty if it throws none.
std::string error_of(const std::function<void()>& action);

/// All tests share them, since an import of PyTorch takes seconds.
const Workspace& shared_workspace();
EagerClient& shared_client();

class GraphTest : public ::testing::Test {
 protected:
  /// `body` is TorchScript over the arguments x, y and z, which have those specs.
  Graph graph(const std::string& body, const std::vector<std::string>& specs,
              bool keep_size_expressions = false);
  /// The function's statements, without `torch.`, with "; " between them.
  std::string text(Graph graph);
  std::string inputs(const Graph& graph);
  /// With the named passes, or with all.
  Graph reduce(const Graph& start, const Fault& fault, const std::vector<std::string>& passes = {},
               int jobs = 1);

  /// Where a model with that TorchScript leaves its results, once it is loaded for that device.
  std::vector<std::string> devices_of_results(const std::string& source,
                                              const std::vector<std::string>& specs,
                                              const std::string& device);
  /// The elements of each output, as JSON, in which NaN equals itself.
  Json results_of(const Graph& graph);
  /// The graph after a trip through model.pt and inputs.pt.
  Graph through_torchscript(const Graph& graph);

  TemporaryFolder folder{fs::temp_directory_path()};
  const Store& store = shared_workspace().store();
  EagerClient* evaluator = &shared_client();
  Toolkit tools{*evaluator, store};
  int64_t checks = 0;  ///< Of the last `reduce`.

 private:
  TorchScriptSource saved(const std::string& source, const std::vector<std::string>& specs);
};

}  // namespace torch_reduce::testing
