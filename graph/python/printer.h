#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/python/names.h"
#include "graph/store.h"

namespace torch_reduce {

struct PythonText {
  std::string imports;  ///< Those that kept calls need.
  /// `def f(...)`, after the definitions that it needs and before `def steps(...)`.
  std::string function;
  bool has_source = false;  ///< Some of those are the user's own text, which no graph pass edits.
  std::string inputs;       ///< Statements that define the function's arguments.
  std::vector<std::string> arguments;
  /// The bases too large to write out. The statements read them as `saved[0]`, `saved[1]`, ...
  std::vector<Base> saved;
};

enum class Devices : uint8_t {
  as_they_are,
  variable,  ///< The statements read a variable `device`, and the function follows its inputs.
};

PythonText to_python(const Graph& graph, const Store& store,
                     Devices devices = Devices::as_they_are);

struct PythonStatement {
  std::string code;
  std::vector<ValueId> defines;  ///< Value N is the variable `vN`.
};

struct PythonStatements {
  std::vector<PythonStatement> bases;
  std::vector<PythonStatement> calls;
  std::vector<Base> saved;
};

/// For an evaluation: a statement for each base and each call. Types are not needed.
PythonStatements to_python_statements(const Graph& graph, const Store& store);

/// One call as a statement.
std::string python_statement(const Call& call, const Graph& graph, const Names& names);

/// Whether the base's elements come from a data file.
bool needs_data_file(const Base& base);

}  // namespace torch_reduce
