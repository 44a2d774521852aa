#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>

#include "graph/store.h"
#include "oracles/outcome.h"
#include "support/error.h"

namespace torch_reduce {

/// The output folder, held against other runs. What is published together arrives together: if this
/// process is killed on the way, the next one to open the folder moves in the rest.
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
  /// Where a file of the store lies in such a folder.
  static fs::path tensor_file(const std::string& file);
  /// Where `publish` has the files written.
  static fs::path staging_in(const fs::path& path);
  [[nodiscard]] const fs::path& path() const { return path_; }

  /// Throws Error if publishing would replace one of these files.
  void require_not_written(const std::vector<fs::path>& files) const;

  using Write = std::function<void(const fs::path& staging)>;
  /// Moves in what `write` puts into a staging folder.
  void publish(const Write& write) const;
  /// The same for all the files of a run, which replace those of any other, together with its
  /// state and the files of the tensors that it needs.
  void publish_run(nlohmann::json state, const std::vector<fs::path>& files,
                   const Write& write) const;
  /// Throws Error.
  [[nodiscard]] nlohmann::json load_state() const;
  /// Null if it is missing or damaged, since a run can resume without.
  [[nodiscard]] nlohmann::json load_result() const;
  /// The saved state, to go on from. The patch then stays, and a finished run gets its files back
  /// unless `keep_new_files` is called or a smaller graph is found. Throws Error.
  [[nodiscard]] nlohmann::json resume();
  [[nodiscard]] Error damaged(const std::exception& problem) const;
  void keep_new_files() const;
  void restore_tensors(const Store& store) const;
  /// How to run the user's own command or model again. No object if the folder does not say.
  void save_original(const nlohmann::json& original) const;
  [[nodiscard]] nlohmann::json load_original() const;

  void forget_checks() const;
  void log_check(const std::string& key, const Outcome& outcome) const;
  void replay_checks(const std::function<void(const std::string&, const Outcome&)>& visit) const;

 private:
  void move_in() const;
  void set_finished_files_aside() const;
  void take_back_finished_files() const;

  fs::path path_;
  fs::path state_;
  bool created_ = false;
  bool is_resumed_ = false;
  Descriptor lock_;
};

}  // namespace torch_reduce
