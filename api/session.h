#pragma once

#include <mutex>
#include <thread>

#include "api/workbench.h"
#include "minifier/checker.h"
#include "minifier/diagnosis.h"
#include "report/findings.h"

namespace torch_reduce {

/// What every command has in common: the clock, progress, the workers, and the first verdict.
class Session {
 public:
  /// The options must be `checked`.
  Session(Machine& machine, Options options);

  /// Runs the work, and turns an interruption into a status.
  void attempt(const std::function<void()>& work);

  /// Loads the source and finds the verdict. With `needs_graph`, throws Error for a program's
  /// fault that no capture keeps.
  void diagnose(Sequel sequel, bool needs_graph);
  /// Prepares for checks of a program of that size.
  void start_checking(const Program& program);
  /// Explains the fault as `findings` has it.
  void explain(const Program* original);

  void announce(std::string phase, bool is_milestone = true);
  /// The findings, with the clock and the count of checks brought up to date.
  Findings& findings();
  [[nodiscard]] Result result();

  /// Starts the workers at the first call.
  Workbench& bench();
  Checker& checker() { return *checker_; }
  [[nodiscard]] bool has_verdict() const { return has_verdict_; }

  /// Continues from an earlier run's findings.
  void resume(Findings earlier);
  /// Told of each finished check.
  void set_journal(Checker::Journal journal);

 private:
  void examine_saved_model(GradMode grad_mode);
  void examine_program(bool needs_graph);
  /// Whether some graph of a program is at fault under options that the program does not have.
  bool survey(const Watched& run);
  /// Whether some capture shows the program's own fault. Adds to the reasons why not.
  bool find_in_captures(Watched& run, bool is_doubtful);
  /// A capture as a program, with the bench set up to check it; nothing if it has no ops.
  std::optional<Program> adopt(const CapturedCall& call, bool gradients);
  /// Finds the verdict on one program. Noise found earlier stands against a match.
  Outcome examine(const Program& model, GradMode grad_mode);
  void compare_versions();

  Machine& machine_;
  Options options_;
  Clock::time_point start_ = Clock::now();
  int64_t earlier_checks_ = 0;
  std::stop_source stop_;
  std::stop_callback<std::function<void()>> forward_stop_;
  std::jthread alarm_;
  Findings findings_;
  bool has_verdict_ = false;
  Sequel sequel_ = Sequel::none;

  std::mutex progress_mutex_;
  Checker::Journal journal_;
  Progress progress_;
  double checking_seconds_ = 0;

  std::shared_ptr<TemporaryFolder> captures_;  // A program's backend may be among them.
  std::unique_ptr<Workbench> bench_;
  std::unique_ptr<Checker> checker_;  // Last, since its threads use the rest.
};

/// The main fields of a result.json.
Result result_from(const nlohmann::json& json);

}  // namespace torch_reduce
