#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

namespace torch_reduce {

/// A change with which the fault is gone, while the rest stays compiled.
struct WayOut {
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
};

/// What the time of a way out is to be held against.
struct Speeds {
  std::optional<double> compiled;  ///< With the fault.
  std::optional<double> eager;
  std::string of;  ///< What was timed, in a few words.
};

void to_json(nlohmann::json& out, const WayOut& way);
void from_json(const nlohmann::json& in, WayOut& way);
void to_json(nlohmann::json& out, const Speeds& speeds);
void from_json(const nlohmann::json& in, Speeds& speeds);

}  // namespace torch_reduce
