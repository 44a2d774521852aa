#pragma once

#include <memory>
#include <set>

#include "isolation/listings.h"
#include "isolation/sockets.h"

namespace torch_reduce::isolation {

/// What one isolated run sees: its files, its sockets and its processes.
class Sandbox {
 public:
  /// Under the policy in `folder`. One that is nested begins with the files of its `parent`, and
  /// changes none of them.
  Sandbox(const fs::path& folder, pid_t root, std::shared_ptr<Sandbox> parent);

  [[nodiscard]] pid_t root() const { return root_; }
  /// Counts those of nested sandboxes, and those that have ended.
  [[nodiscard]] bool has_member(pid_t thread) const { return members_.contains(thread); }
  void add_member(pid_t thread);

  /// Throws CallError.
  void serve(StoppedCall& call, const Syscall& syscall);

 private:
  Sandbox(const fs::path& folder, const Policy& policy, pid_t root,
          std::shared_ptr<Sandbox> parent);
  void check_signal(const StoppedCall& call) const;

  fs::path folder_;
  pid_t root_;
  std::shared_ptr<Sandbox> parent_;
  std::set<pid_t> members_;
  Overlay overlay_;
  Listings listings_;
  Sockets sockets_;
};

}  // namespace torch_reduce::isolation
