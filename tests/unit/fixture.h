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

using Fault = std::function<bool(const Program&)>;

/// Finds a wrong value in the programs that the fault picks.
class FakeOracle : public Oracle {
 public:
  explicit FakeOracle(Fault fault) : fault_(std::move(fault)) {}
  Outcome check(const Program& program, const Target& target, const std::stop_token& stop) override;

 private:
  Fault fault_;
};

/// The first call of the op, by its name without "aten::"; null if there is none.
const Call* find_call(const Program& program, const std::string& op);
/// The type of that call's first operand.
const TensorType* operand_of(const Program& program, const std::string& op);
Fault has_ops(std::vector<std::string> ops);

/// The message of the Error that `action` throws; empty if it throws none.
std::string error_of(const std::function<void()>& action);

/// All tests share them, since an import of PyTorch takes seconds.
const Site& shared_site();
EagerClient& shared_client();

class ProgramTest : public ::testing::Test {
 protected:
  /// `body` is TorchScript over the arguments x, y and z, which have those specs.
  Program program(const std::string& body, const std::vector<std::string>& specs,
                  bool keep_size_expressions = false);
  /// The function's statements, without `torch.`, with "; " between them.
  std::string text(Program program);
  std::string inputs(const Program& program);
  /// With the named passes, or with all.
  Program reduce(const Program& start, const Fault& fault,
                 const std::vector<std::string>& passes = {}, int jobs = 1);

  /// Where a model with that TorchScript leaves its results, once it is loaded for that device.
  std::vector<std::string> devices_of_results(const std::string& source,
                                              const std::vector<std::string>& specs,
                                              const std::string& device);
  /// The elements of each output, as JSON, in which NaN equals itself.
  Json results_of(const Program& program);
  /// The program after a trip through model.pt and inputs.pt.
  Program through_torchscript(const Program& program);

  TemporaryFolder folder{fs::temp_directory_path()};
  const Store& store = shared_site().store();
  EagerClient* evaluator = &shared_client();
  Toolkit tools{*evaluator, store};
  int64_t checks = 0;  ///< Of the last `reduce`.

 private:
  TorchScriptSource saved(const std::string& source, const std::vector<std::string>& specs);
};

}  // namespace torch_reduce::testing
