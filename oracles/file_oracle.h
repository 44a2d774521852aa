#pragma once

#include <functional>

#include "oracles/oracle.h"
#include "workers/site.h"

namespace torch_reduce {

/// Leaves the verdict to the user, who is shown each candidate as files in a folder.
class FileOracle : public Oracle {
 public:
  using WriteFiles = std::function<void(const Program&, const Target&, const fs::path&)>;
  using StillFails = std::function<bool(const fs::path&, const std::stop_token&)>;

  FileOracle(const Site& site, WriteFiles write_files, StillFails still_fails);

  Outcome check(const Program& program, const Target& target, const std::stop_token& stop) override;

 private:
  const Site& site_;
  WriteFiles write_files_;
  StillFails still_fails_;
};

/// Runs a shell command in the candidate's folder; exit status 0 means that it still fails.
/// Files of `home` that the command names are linked into that folder.
FileOracle::StillFails shell_test(const Site& site, const std::string& command,
                                  const fs::path& home, Seconds timeout);

}  // namespace torch_reduce
