#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/json_fields.h"

namespace torch_reduce {

/// A change with which the fault is gone, while the rest stays compiled.
struct Workaround {
  enum class Kind : uint8_t {
    setting,     ///< Of the compiler, for the whole process.
    option,      ///< An argument of the call that compiles.
    edit,        ///< Of the model's own code.
    uncompiled,  ///< One op, function or module stays out of the compiler.
    upgrade,
  };
  enum class Proof : uint8_t { reproducer, model, command };

  std::string change;  ///< One short line for a person.
  Kind kind = Kind::setting;
  std::string lines;  ///< Python to paste, or empty.
  std::optional<std::string> file;
  std::optional<int> line;
  Proof proven_on = Proof::reproducer;
  bool in_patch = false;
  std::optional<double> seconds;  ///< Of what `Speeds::of` names.
  std::optional<int64_t> calls;   ///< Of compiled code, that the proof on a command compared.
  bool ran_to_end = true;         ///< False if that command was stopped after those.
  // For as long as the search lasts: its patch, and where `patch -p1` must run.
  std::string patch_file;
  std::string patch_root;
};

/// A change that no reproducer can screen, as Python for any program.
struct Remedy {
  std::string change;
  std::string header;        ///< Lines for the top of a file.
  std::string around_model;  ///< What to compile in the place of the model, which is `{}`.
  std::map<std::string, std::string> renames;  ///< Of dotted names.
};

/// What the time of a workaround is to be held against.
struct Speeds {
  std::optional<double> compiled;  ///< With the fault.
  std::optional<double> eager;
  std::string of;  ///< What was timed, in a few words.
};

/// What the search for workarounds has found.
struct Workarounds {
  std::vector<Workaround> ranked;  ///< The best first.
  std::vector<std::string> tried;  ///< A line for each candidate that did not help.
  Speeds speeds;
  int64_t checks = 0;  ///< Of the reproducer.
  int64_t runs = 0;    ///< Of the user's command or model, with a candidate.
  std::vector<std::string> notes;
};

TORCH_REDUCE_HAS_FIELDS(Workaround)
TORCH_REDUCE_HAS_FIELDS(Speeds)
TORCH_REDUCE_HAS_FIELDS(Remedy)
TORCH_REDUCE_HAS_FIELDS(Workarounds)

}  // namespace torch_reduce
