#pragma once

#include <string>

#include "graph/python/printer.h"
#include "oracles/oracle.h"
#include "oracles/site.h"

namespace torch_reduce {

/// A `--backend`, taken apart.
struct Backend {
  enum class Route : uint8_t {
    none,           ///< No compiler.
    torch_compile,  ///< By name, or `function` of `file`.
    shipped,        ///< A file of the package that defines `compile_function`.
    own_file,       ///< The user's `file`, which does the same.
  };
  Route route = Route::torch_compile;
  std::string name;
  fs::path file;
  std::string function;

  static Backend parse(const std::string& text, const Installation& installation);
  [[nodiscard]] bool is_inductor() const { return name == "inductor" || name == "aoti"; }
  /// The user's file, which must lie beside the reproducer; or empty.
  [[nodiscard]] fs::path companion() const { return route == Route::shipped ? fs::path() : file; }
};

/// The Python that both a worker and the reproducer run, so that what is checked is what ships.
struct Script {
  PythonText text;
  std::string imports;
  std::string statements;   ///< They change PyTorch's state, and come before all else.
  std::string helper;       ///< The source of a shipped backend.
  std::string make_inputs;  ///< A function around `text.inputs`.
  /// An expression for the function under test. It may use `make_inputs` and the folder `here`.
  std::string compiled;
  /// What to pass to `make_inputs` on each side; empty with one device.
  std::string reference_device;
  std::string subject_device;

  Script(const Program& program, const Target& target, const Site& site);
};

/// The device that the program is tested on.
std::string device_of(const Program& program);

}  // namespace torch_reduce
