#pragma once

#include <optional>

#include "isolation/policy.h"
#include "workers/workspace.h"

namespace torch_reduce {

struct IsolatedRun : Finished {
  std::vector<std::string> refusals;
};

/// How a run other than the user's own is kept from their files and from the network.
class Isolation {
 public:
  /// None, for the one real run of the user's command.
  Isolation() = default;
  // These throw Error if the machine cannot isolate a run, unless the user has allowed that.
  /// For their command as they wrote it.
  static Isolation for_command(const Workspace& workspace, bool unconfined);
  /// For code that we have edited, which shares our compiled kernels. Nobody has read what it
  /// writes, so `unconfined` only gives it the network, wherever the machine can do the rest.
  static Isolation for_edits(const Workspace& workspace, bool unconfined);

  [[nodiscard]] bool is_on() const { return policy_.has_value(); }
  [[nodiscard]] const std::optional<isolation::Policy>& policy() const { return policy_; }
  /// The same, with one more folder that is written for real.
  [[nodiscard]] Isolation sharing(const fs::path& folder) const;
  /// The same, in which `file` is found at `path`.
  [[nodiscard]] Isolation placing(const fs::path& file, const fs::path& path) const;
  /// The same, in which nothing is found at those paths.
  [[nodiscard]] Isolation hiding(std::vector<std::string> paths) const;

  /// What the command writes lands in `folder`, which must outlast it.
  [[nodiscard]] Command applied_to(Command command, const fs::path& folder) const;
  [[nodiscard]] std::vector<std::string> refusals_in(const fs::path& folder) const;
  /// As `run_command`.
  [[nodiscard]] IsolatedRun run(const Command& command, Seconds limit,
                                const std::stop_token& stop) const;

 private:
  const Workspace* workspace_ = nullptr;
  std::optional<isolation::Policy> policy_;
};

/// To follow the message of a run that has failed. Empty if it was refused nothing.
std::string advice_on(const std::vector<std::string>& refusals);

}  // namespace torch_reduce
