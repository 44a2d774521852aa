#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/argument.h"

namespace torch_reduce {

/// In order of precedence. `custom` is what a user's own oracle finds.
enum class Kind : uint8_t {
  crash,
  hang,
  exception,
  nondeterministic,
  metadata,
  mutation,
  value,
  gradient,
  state,  ///< Of a whole program: a Python object that compiled code left otherwise.
  custom
};

/// The three things that a run leaves behind.
enum class Section : uint8_t { outputs, inputs, gradients };

/// How far the two sides are apart in one tensor, over its finite elements.
struct Errors {
  double difference = 0;  ///< The largest, between the two sides.
  bool has_fp64 = false;
  double reference = 0;  ///< The largest error against fp64.
  double subject = 0;
  double reference_rms = 0;
  double subject_rms = 0;
};

/// The first tensor that differs.
struct Difference {
  Section section = Section::outputs;
  int position = 0;  ///< Within the section.
  Sizes sizes;
  Sizes worst;  ///< The index of the element that is most wrong.
  int64_t wrong_elements = 0;
  std::string expected;  ///< At `worst`.
  std::string actual;
  std::string exact;  ///< In fp64; empty where that cannot run.
  bool has_nan = false;
  /// An absolute tolerance between the noise and the fault, where PyTorch's default is not one.
  std::optional<double> atol;
  Errors errors;
  /// Rows of '.' and '#', for the right and the wrong, in blocks if the tensor is large.
  std::vector<std::string> map;
};

/// An exception, without the wrappers that compilers put around it.
struct Raised {
  enum class Stage : uint8_t { unknown, compile, run, backward };
  Stage stage = Stage::unknown;
  std::string type;
  std::string place;      ///< PyTorch's function, or the line of a reproducer's own check.
  std::string text;       ///< The first line of its message.
  std::string words;      ///< That line, scrubbed.
  bool is_check = false;  ///< A reproducer's own comparison has failed.
};

struct Symptom {
  Kind kind = Kind::value;
  /// What is wrong within the kind, such as "strides" or "distribution". Often empty.
  std::string aspect;
  std::string message;  ///< For people. No code reads it.
  int runs = 1;
  int failing_runs = 1;
  /// The user's tolerance is exceeded, but by no more than rounding explains.
  bool is_rounding = false;
  std::optional<Difference> difference;
  /// Every position that is wrong in the section of `difference`.
  std::vector<int> wrong_positions;
  std::optional<Raised> raised;  ///< For an exception.
  std::string exit;              ///< For a crash, as `Exit::name` gives it.

  static Symptom of(Raised raised);
  static Symptom of_crash(std::string exit, std::string message);

  [[nodiscard]] double rate() const { return double(failing_runs) / runs; }
  /// What the true rate is very likely above, since `rate` is only an estimate.
  [[nodiscard]] double least_rate() const;
  /// Whether both sides have a finite number where they differ most.
  [[nodiscard]] bool is_finite() const;
};

/// How much two sightings of one fault have in common, which depends on who has seen the second.
enum class Precision : uint8_t {
  exact,      ///< The same oracle.
  as_graph,   ///< The check of a graph that was captured from the user's program.
  as_source,  ///< The check of the user's program as one file.
  by_ending,  ///< A plain run of a reproducer, perhaps on another release.
  coarse,     ///< Any other check. Only the type of an exception carries over.
};

enum class Verdict : uint8_t {
  match,
  noise,
  mismatch,
  invalid,       ///< The reference fails, or nothing reached the compiler.
  inconclusive,  ///< The machine failed, not the program. With fewer jobs it may not.
  tool_failure,  ///< This tool failed.
};

struct Outcome {
  Verdict verdict = Verdict::match;
  std::vector<Symptom> symptoms;        ///< All that hold, in order of precedence.
  std::string message;                  ///< Why, for the verdicts other than `mismatch`.
  Errors errors;                        ///< Of the tensor that differs most, whatever the verdict.
  std::optional<Errors> scalar_errors;  ///< Of a scalar result that differs, such as a loss.
  /// The noise is beyond the default tolerance, so a fault could hide in it.
  bool is_loud = false;
  double seconds = 0;

  // Only on request.
  std::string kernel;
  std::optional<bool> dynamo_says_same;
  std::vector<std::string> applications;  ///< What the bisected subsystem was asked to do.
  std::optional<double> reference_seconds, subject_seconds;  ///< Of one call.

  /// Whether it says anything about the program.
  [[nodiscard]] bool is_decided() const { return verdict < Verdict::inconclusive; }
  /// The symptom that is the same fault as `wanted`, or null.
  [[nodiscard]] const Symptom* find(const Symptom& wanted,
                                    Precision precision = Precision::exact) const;
};

bool same_fault(const Symptom& wanted, const Symptom& found,
                Precision precision = Precision::exact);
/// Whether a run with that fault ends badly by itself, without any comparison.
bool ends_program(Kind kind);
/// Such a run can stall the other processes on its GPU for seconds, or end them.
bool disturbs_gpu(const Symptom& symptom);

std::string to_string(Kind kind);
std::string to_string(Verdict verdict);

/// How many runs show a fault with this failure rate at least 999 times in 1000.
int runs_to_show(const Symptom& symptom);

}  // namespace torch_reduce
