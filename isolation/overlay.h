#pragma once

#include <sys/types.h>

#include <ctime>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "isolation/policy.h"

namespace torch_reduce::isolation {

/// Where a path of the run leads. Paths here are real ones, without symbolic links.
struct Location {
  std::string folder;
  std::string name;            ///< Empty for a path that ends in `.` or `..`, or is the root.
  std::string real;            ///< Empty if the run has removed it.
  mode_t type = 0;             ///< As S_IFDIR; 0 if nothing is there.
  bool is_redirected = false;  ///< The kernel would lead the same path elsewhere.
  int error = 0;               ///< Why not even its folder can be reached.
};

/// The files as one run sees them: the real ones, and a table of the names that it has changed.
/// Each name points to a numbered file in the store, or to a real file that the run has renamed.
/// Nothing here writes outside the store. What cannot be done throws CallError.
class Overlay {
 public:
  struct Changes {
    std::map<std::string, std::string> real_by_name;
    timespec time{};
  };

  /// The store lies in `folder`. It begins as a copy of the `parent`, if there is one.
  Overlay(fs::path folder, const Policy& policy, const Overlay* parent);

  /// A relative path starts at the real folder `start`. /proc/self is that of `thread`.
  Location resolve(pid_t thread, const std::string& start, std::string_view path, bool follows);
  /// The path by which the run knows a real one.
  [[nodiscard]] std::string visible_path(const std::string& real) const;
  /// Null for a folder whose names are as they really are.
  [[nodiscard]] const Changes* changes_in(const std::string& real) const;
  [[nodiscard]] bool has_changes() const { return !changes_.empty(); }
  /// Whether the policy lets the run write there for real.
  [[nodiscard]] bool is_shared(const std::string& real) const;
  /// Whether the kernel may change it.
  [[nodiscard]] bool is_own(const std::string& real) const;

  /// Where the kernel is to make what is missing at that location.
  std::string place_new(const Location& at);
  /// The run's own copy of a regular file, made at the first call.
  std::string own_copy(const Location& at, bool with_content);
  /// A folder of the store for a file that has no name yet.
  std::string store_for(const std::string& folder);
  void remove(const Location& at, bool as_folder);
  /// `flags` are those of renameat2.
  void rename(const Location& from, const Location& to, unsigned flags);
  /// A second name for a real file. A write through one name does not show through the other.
  void link(const Location& from, const Location& to);

 private:
  Location child_of(const std::string& folder, const std::string& name);
  [[nodiscard]] std::string parent_of(const std::string& real) const;
  [[nodiscard]] bool is_stored(const std::string& real) const;
  bool is_empty_folder(const std::string& real);
  std::string new_name_for(const std::string& folder);
  void set(const Location& at, const std::string& real);
  void discard(const Location& at);

  fs::path folder_;
  TemporaryFolder store_;
  // CUDA cannot pin the pages of a file on disk, so shared memory stays in /dev/shm.
  std::optional<TemporaryFolder> memory_store_;
  int64_t stored_ = 0;
  std::vector<std::string> writable_;
  std::unordered_map<std::string, Changes> changes_;
  std::unordered_map<std::string, std::pair<std::string, std::string>> folder_and_name_;
  std::unordered_set<std::string> known_folders_;  // Spares most calls of lstat.
};

/// As S_IFDIR, without following a link; 0 if nothing is there.
mode_t type_of(const std::string& real);
bool lies_in(std::string_view path, std::string_view folder);

}  // namespace torch_reduce::isolation
