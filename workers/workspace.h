#pragma once

#include <mutex>

#include "graph/store.h"
#include "support/installation.h"
#include "support/process.h"

namespace torch_reduce {

/// The folders and files that all workers of a run share.
class Workspace {
 public:
  /// Compiled kernels go to `cache`. If that is empty they go to the user's cache folder, or
  /// without `lasts` to the scratch folder.
  explicit Workspace(const fs::path& cache = {}, bool lasts = false);

  [[nodiscard]] const Installation& installation() const { return installation_; }
  [[nodiscard]] const fs::path& scratch() const { return scratch_.path(); }
  [[nodiscard]] const fs::path& cache() const { return cache_; }
  /// Whether a fork server is to move to the cache that runs share.
  [[nodiscard]] bool has_lasting_cache() const { return has_lasting_cache_; }
  [[nodiscard]] const Store& store() const { return store_; }

  /// Keeps a child away from the user's own compiler caches, and from any cache whose entries
  /// could carry one candidate's verdict to another.
  [[nodiscard]] Environment environment() const;
  /// Runs a module of the Python package in any interpreter, with nothing installed there.
  [[nodiscard]] Command python_command(const std::string& python, const std::string& module,
                                       const std::vector<std::string>& arguments) const;
  /// The program that runs a command in isolation.
  [[nodiscard]] fs::path isolator() const;
  /// Why that does not work on this machine; empty if it does. The first call tries it.
  [[nodiscard]] const std::string& obstacle_to_isolation() const;
  /// For an interpreter that cannot keep PyTorch's own.
  [[nodiscard]] fs::path bytecode() const;

 private:
  Installation installation_ = Installation::find();
  Scratch scratch_;
  Store store_;
  fs::path cache_;
  bool has_lasting_cache_;
  mutable std::once_flag isolation_tried_;
  mutable std::string obstacle_to_isolation_;
};

}  // namespace torch_reduce
