#pragma once

#include "driver/input/initial_check.h"

namespace torch_reduce {

/// What `check_input` does for each kind of input.
class InputChecker {
 public:
  InputChecker(RunContext context, Goal goal) : context_(std::move(context)), goal_(goal) {}

  Start run() &&;

 private:
  /// Noise that was found earlier stands against a match.
  static InitialCheck with_verdict(InitialCheck check, const GraphVerdict& verdict);
  /// Starts the workers at the first call.
  GraphJudge judge();
  /// Says which is under test, unless it is that of the package's own environment.
  void name_pytorch(const std::string& version) const;
  InitialCheck with_rebuild(InitialCheck check,
                            const std::function<std::vector<std::string>()>& notes);

  // In file_check.cpp.
  InitialCheck check_model(InitialCheck check);
  InitialCheck check_package(InitialCheck check);
  /// That it does not show here is no all-clear for the job.
  InitialCheck check_saved_fault(InitialCheck check);

  // In program_check.cpp.
  const ProgramVerdict& run_program();
  InitialCheck check_eager_program(InitialCheck check);
  [[nodiscard]] FaultyCommand faulty_command(const Watched& run) const;
  InitialCheck check_program(InitialCheck check);
  /// Checks each graph under options that the program does not have, or else behind loud noise.
  InitialCheck survey(InitialCheck check, const Watched& run);
  /// For a package that the program only loads, and whose fault its captured graph does not keep.
  std::vector<std::string> notes_on(const LoadedPackage& loaded);

  RunContext context_;
  Goal goal_;
  Start start_;
};

}  // namespace torch_reduce
