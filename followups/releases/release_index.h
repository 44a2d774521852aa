#pragma once

// The reducer's side of python/torch_reduce/releases/service.py. All throw Error or Stopped.

#include <optional>

#include "torch_reduce/torch_reduce.h"
#include "workers/workspace.h"

namespace torch_reduce {

struct ReleaseList {
  std::vector<std::string> releases;  ///< The oldest first.
  std::string own;                    ///< The release under test.
  std::vector<std::string> newer;     ///< Than that one.
  std::string cache;                  ///< The folder of the environments.
};

struct Download {
  bool is_made = false;
  std::optional<int64_t> bytes;  ///< Nothing if the index does not tell.
};

struct ReleaseEnvironment {
  std::string python;
  std::string packages;
};

class ReleaseIndex {
 public:
  ReleaseIndex(const Workspace& workspace, const Options& options, std::stop_token stop);

  /// The interpreter under test.
  [[nodiscard]] const std::string& python() const { return python_; }
  [[nodiscard]] ReleaseList list(const std::string& range, const std::string& own_build) const;
  [[nodiscard]] Download plan(const std::string& release) const;
  /// Downloads what the cache lacks.
  [[nodiscard]] ReleaseEnvironment make(const std::string& release) const;

 private:
  [[nodiscard]] nlohmann::json ask(std::vector<std::string> question) const;

  const Workspace& workspace_;
  std::string python_;
  std::stop_token stop_;
};

}  // namespace torch_reduce
