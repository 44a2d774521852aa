#pragma once

#include "driver/input/graph_verdict.h"
#include "driver/input/program_verdict.h"
#include "session/source_session.h"

namespace torch_reduce {

/// What is to follow a mismatch. All but a mere verdict need a graph, if any keeps the fault.
enum class Goal : uint8_t { verdict, explanation, reduction };

/// What the first phase leaves to the others.
struct Start {
  InitialCheck check;
  std::vector<std::string> pythons;      ///< With the one that a command has turned out to use.
  std::optional<FaultyCommand> command;  ///< If the fault is that of the user's own command.
  ProgramVerdict program;                ///< Its files may hold the backend under test.
  std::unique_ptr<GraphSession> graphs;  ///< Null if no graph was needed.
  std::optional<Subject> subject;        ///< The whole graph, if the verdict is on one.
};

/// From the user's model or program to its first difference, and the cheapest form that keeps
/// that. An interruption leaves a program's verdict, if that is in. The options must be `checked`.
Start check_input(const RunContext& context, Goal goal);

}  // namespace torch_reduce
