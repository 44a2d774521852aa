#pragma once

#include <functional>

#include "oracles/oracle.h"
#include "workers/workspace.h"

namespace torch_reduce {

/// Leaves the verdict to the user, who is shown each candidate as files in a folder.
class FileOracle : public Oracle {
 public:
  using WriteFiles = std::function<void(const Graph&, const Target&, const fs::path&)>;
  using StillFails = std::function<bool(const fs::path&, const std::stop_token&)>;

  FileOracle(const Workspace& workspace, WriteFiles write_files, StillFails still_fails);

  Outcome check(const Graph& graph, const Target& target, const std::stop_token& stop) override;

 private:
  const Workspace& workspace_;
  WriteFiles write_files_;
  StillFails still_fails_;
};

/// Runs a shell command in the candidate's folder; exit status 0 means that it still fails.
/// Files of `home` that the command names are linked into that folder.
FileOracle::StillFails shell_test(const Workspace& workspace, const std::string& command,
                                  const fs::path& home, Seconds timeout);

}  // namespace torch_reduce
