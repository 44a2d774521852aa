#pragma once

#include "api/machine.h"
#include "api/monitor.h"
#include "minifier/source/reducer.h"

namespace torch_reduce {

/// A command whose Python is to be reduced.
struct SourceOrigin {
  std::vector<std::string> command;
  fs::path folder;  ///< Where it runs.
  CallFault fault;
  int64_t calls = 0;  ///< Of compiled code, until the fault.

  [[nodiscard]] Surroundings surroundings() const { return {folder, argument_variables(command)}; }
};

/// What work on source runs with, and reports to.
struct SourceContext {
  Machine& machine;
  const Options& options;
  Monitor& monitor;
  Findings& findings;
};

/// Also notes its version of PyTorch in the findings.
ForkServer& server_for_source(const SourceContext& context);
/// Throws Error if the runs cannot be isolated.
SourceSetting setting_for(const SourceContext& context, const Surroundings& surroundings,
                          const fs::path& setup);
int jobs_for_source(const SourceContext& context);

/// The workers that run source, and the search over them.
class SourceBench {
 public:
  /// The bench itself takes `on_phase` and `on_failure`.
  SourceBench(const SourceContext& context, const Surroundings& surroundings, const fs::path& setup,
              SourceEvents events = {});

  /// The command as one file that keeps its fault, and the number of lines in the user's files.
  /// Throws Error, with the reason, if there is no such file.
  std::pair<FailingSource, int64_t> start(const SourceOrigin& origin);
  /// Checks a saved program, and not from memory.
  Outcome confirm(const FailingSource& saved);
  void explain(const FailingSource& failing);
  /// Also brings the count of checks up to date.
  void announce(std::string_view phase, bool is_milestone);
  [[nodiscard]] const std::string& phase() const { return phase_; }
  std::string environment();

  SourceOracle& oracle() { return oracle_; }
  search::Checker& checker() { return checker_; }
  SourceReducer& reducer() { return reducer_; }

 private:
  SourceReducer make_reducer(SourceEvents events);
  void set_limits_by(const FailingSource& checked);

  SourceContext context_;
  ForkServer& server_;
  std::string phase_;
  int64_t counted_runs_ = 0;
  SourceOracle oracle_;
  search::Checker checker_;  // Its threads use the oracle.
  SourceReducer reducer_;
};

}  // namespace torch_reduce
