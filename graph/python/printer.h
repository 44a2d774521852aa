#pragma once

#include <string>
#include <vector>

#include "graph/program.h"
#include "graph/python/names.h"
#include "graph/store.h"

namespace torch_reduce {

struct PythonText {
  std::string function;  ///< `def f(...)`.
  std::string inputs;    ///< Statements that define the function's arguments.
  std::vector<std::string> arguments;
  /// The bases too large to write out. The statements read them as `saved[0]`, `saved[1]`, ...
  std::vector<Base> saved;
};

enum class Devices : uint8_t {
  as_they_are,
  variable,  ///< The statements read a variable `device`, and the function follows its inputs.
};

PythonText to_python(const Program& program, const Store& store,
                     Devices devices = Devices::as_they_are);

/// One call as a statement.
std::string python_statement(const Call& call, const Program& program, const Names& names);

/// Whether the base's elements come from a data file.
bool needs_data_file(const Base& base);

}  // namespace torch_reduce
