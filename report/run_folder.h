#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>

#include "graph/store.h"
#include "oracles/outcome.h"

namespace torch_reduce {

/// The output folder, held against other runs. Each file in it is whole at every moment.
class RunFolder {
 public:
  /// Throws Error if the folder holds something other than a run, or another run holds it.
  explicit RunFolder(const fs::path& path);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  static bool holds_run(const fs::path& path);
  /// Whether it holds a run that has found its fault.
  static bool can_resume(const fs::path& path);
  [[nodiscard]] const fs::path& path() const { return path_; }

  /// Forgets the earlier run. Files that it did not write, and `kept`, stay.
  void clear(const std::vector<fs::path>& kept) const;
  /// Moves in what `write` puts into a staging folder, and removes `outdated` unless written.
  void publish(const std::function<void(const fs::path&)>& write,
               const std::vector<std::string>& outdated = {}) const;

  /// Keeps the tensors that the programs need, and no others.
  void save_state(nlohmann::json state, const std::vector<const Program*>& programs,
                  const Store& store) const;
  /// Throws Error.
  [[nodiscard]] nlohmann::json load_state() const;
  void restore_tensors(const Store& store) const;

  void log_check(const std::string& key, const Outcome& outcome) const;
  void replay_checks(const std::function<void(const std::string&, const Outcome&)>& visit) const;

 private:
  fs::path path_;
  fs::path state_;
  bool created_ = false;
  Descriptor lock_;
};

}  // namespace torch_reduce
