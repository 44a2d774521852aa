#pragma once

#include "api/crew.h"
#include "api/monitor.h"
#include "api/source_bench.h"
#include "api/verification.h"
#include "minifier/graph_checker.h"
#include "oracles/compiler_oracle.h"
#include "oracles/file_oracle.h"
#include "oracles/reruns.h"

namespace torch_reduce {

/// Owns what the first step of a run starts and later steps use, in the order in which it must end.
struct Bench {
  std::shared_ptr<TemporaryFolder> captures;  ///< A program's backend may be among them.
  std::shared_ptr<Reruns> reruns;             ///< They may hold captures too.
  std::optional<SourceOrigin> origin;         ///< If the fault is that of the user's own command.
  std::optional<Failing> model;               ///< Otherwise, what the search began with.
  std::optional<Crew> crew;
  std::optional<CompilerOracle> cpu_oracle;  ///< Beside that of a GPU.
  std::optional<CompilerOracle> compiler_oracle;
  std::optional<FileOracle> own_oracle;
  std::optional<GraphChecker> checker;
  Verifier verifier;
  std::future<std::string> environment;

  /// Before a step that has workers of its own, since on a GPU each idle one holds a context.
  void end_workers() {
    if (compiler_oracle) compiler_oracle->end_workers();
  }
};

/// Gives a bench that has its crew the oracle that the options call for, and a checker with as many
/// jobs as the machine has room for with that program. Returns the version of PyTorch under test.
std::string start_checking(Bench& bench, const Program& program, const Options& options,
                           const Machine& machine, Monitor& monitor);

}  // namespace torch_reduce
