#pragma once

#include "api/bench.h"
#include "api/sources/program_verdict.h"
#include "minifier/diagnosis.h"

namespace torch_reduce {

/// The first step: from a source to its first difference, and the cheapest form that keeps that.
class Examination {
 public:
  /// The options must be `checked`. They get the interpreter that a command turns out to use.
  Examination(Machine& machine, Options& options, Bench& bench, Monitor& monitor,
              Findings& findings);

  /// Puts the verdict into the findings. With `needs_graph`, also a capture of a program that
  /// keeps its fault, if there is one.
  void diagnose(Sequel sequel, bool needs_graph);

 private:
  /// Starts the workers at the first call.
  Crew& crew();
  /// Says which is under test, unless it is that of the package's own environment.
  void name_pytorch(const std::string& version);
  void examine_saved_model();
  void examine_program(bool needs_graph);
  /// Whether some graph of a program is at fault under options that the program does not have.
  bool survey(const Watched& run);
  /// Whether a capture of the real run, or else of a rerun, shows the program's own fault.
  bool find_graph(ProgramVerdict& verdict);
  /// Whether some capture shows the program's own fault. Adds to the reasons why not.
  bool find_in_captures(Watched& run, bool is_doubtful);
  /// Examines the program for that fault, or for any if that is null.
  bool shows_fault(const Program& program, const Symptom* of_program);
  /// The same for a small part of a large program, which spares the compile of the whole.
  bool part_shows_fault(const Program& program, const CallFault& fault);
  /// Whether it fails each time with them, and not without.
  bool needs_its_steps(const Failing& failing);
  /// A capture as a program, with the target set up to check it; nothing if it has no ops.
  std::optional<Program> adopt(const CapturedCall& call, bool gradients);
  void begin_checking(const Program& model);
  /// Finds the verdict on one program. Noise found earlier stands against a match.
  Outcome examine(const Program& model, GradMode grad_mode);
  /// The same for one whose noise is known to be loud. A part may spare the compile of the whole.
  void look_behind_noise(const Program& model);
  /// Into the findings.
  Outcome take_over(Diagnosis diagnosis, const Program& model);

  Machine& machine_;
  Options& options_;
  Bench& bench_;
  Monitor& monitor_;
  Findings& findings_;
  Target target_;
  Sequel sequel_ = Sequel::none;
};

}  // namespace torch_reduce
