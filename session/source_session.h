#pragma once

#include "oracles/source_oracle.h"
#include "session/context.h"

namespace torch_reduce {

/// The user's command, in which a fault has shown.
struct FaultyCommand {
  std::vector<std::string> words;
  fs::path folder;  ///< Where it runs.
  CallFault fault;
  int64_t calls = 0;  ///< Of compiled code, until the fault.
  int runs_at_once = 1;
};

/// The workers that run Python texts, for a program of that device and size.
class SourceSession {
 public:
  /// Throws Error if the runs cannot be isolated.
  SourceSession(const RunContext& context, const InitialCheck& check,
                const Surroundings& surroundings);

  /// For a long chain of checks, if a GPU has ample room. Before the first of them.
  void keep_contexts_warm();

  ForkServer& server() { return server_; }
  SourceOracle& oracle() { return oracle_; }
  search::Checker& checker() { return checker_; }

 private:
  ForkServer& server_;
  ServerPool::Capacity capacity_;
  SourceOracle oracle_;
  search::Checker checker_;  // Its threads use the oracle.
};

}  // namespace torch_reduce
