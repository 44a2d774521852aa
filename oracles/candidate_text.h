#pragma once

#include <string>

#include "graph/python/printer.h"
#include "oracles/backend.h"
#include "oracles/oracle.h"

namespace torch_reduce {

/// The Python that both a worker and the reproducer run, so that what is checked is what ships.
struct CandidateText {
  Backend backend;
  PythonText text;
  std::string imports;
  std::string statements;       ///< They change PyTorch's state, and come before all else.
  std::string make_inputs;      ///< A function around `text.inputs`.
  std::string reference = "f";  ///< An expression for the function that is right.
  /// An expression for the function under test. It may use `make_inputs` and the folder `here`.
  std::string compiled;
  bool compiles_from_inputs = false;
  /// What to pass to `make_inputs` on each side; empty with one device.
  std::string reference_device;
  std::string subject_device;

  CandidateText(const Graph& graph, const Target& target, const Store& store);
};

/// The device that the graph is tested on.
std::string device_of(const Graph& graph);

}  // namespace torch_reduce
