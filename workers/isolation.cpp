#include "workers/isolation.h"

#include <fmt/format.h>

#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr size_t kMostRefusalsNamed = 3;

void require_isolation(const Workspace& workspace) {
  const std::string& obstacle = workspace.obstacle_to_isolation();
  if (obstacle.empty()) return;
  throw Error(fmt::format("the code must run again, and this machine cannot isolate that run ({}). "
                          "With --unconfined it runs on your real files and network",
                          obstacle),
              Cause::cannot_isolate);
}

}  // namespace

Isolation Isolation::for_command(const Workspace& workspace, bool unconfined) {
  Isolation isolation;
  isolation.workspace_ = &workspace;
  if (unconfined) return isolation;
  require_isolation(workspace);
  isolation.policy_.emplace();
  return isolation;
}

Isolation Isolation::for_edits(const Workspace& workspace, bool unconfined) {
  Isolation isolation =
      for_command(workspace, unconfined && !workspace.obstacle_to_isolation().empty());
  // Not all of TMPDIR, or one run would find another's temporary files.
  if (isolation.policy_) {
    isolation.policy_ = {.writable = {"inductor", "triton", "torchinductor_*", "works-*"},
                         .has_network = unconfined};
  }
  return isolation;
}

Isolation Isolation::sharing(const fs::path& folder) const {
  Isolation wider = *this;
  if (policy_) wider.policy_->writable.push_back(fs::absolute(folder));
  return wider;
}

Isolation Isolation::placing(const fs::path& file, const fs::path& path) const {
  Isolation other = *this;
  if (policy_) other.policy_->placed[path] = file;
  return other;
}

Isolation Isolation::hiding(std::vector<std::string> paths) const {
  Isolation other = *this;
  if (policy_) other.policy_->hidden = std::move(paths);
  return other;
}

Command Isolation::applied_to(Command command, const fs::path& folder) const {
  if (!policy_) return command;
  isolation::write_policy(folder, *policy_);
  command.arguments.insert(command.arguments.begin(), {workspace_->isolator(), folder});
  command.environment["PYTHONDONTWRITEBYTECODE"] = "1";
  // Otherwise Hugging Face's client retries its server for each file that it has cached.
  if (!policy_->has_network) command.environment["HF_HUB_OFFLINE"] = "1";
  return command;
}

std::vector<std::string> Isolation::refusals_in(const fs::path& folder) const {
  return policy_ ? isolation::read_refusals(folder) : std::vector<std::string>{};
}

IsolatedRun Isolation::run(const Command& command, Seconds limit,
                           const std::stop_token& stop) const {
  const TemporaryFolder folder(workspace_->scratch());
  return {run_command(applied_to(command, folder.path()), folder.path(), limit, stop),
          refusals_in(folder.path())};
}

std::string advice_on(const std::vector<std::string>& refusals) {
  if (refusals.empty()) return "";
  const auto named = std::min(refusals.size(), kMostRefusalsNamed);
  return fmt::format(
      ". That run was isolated, and was refused {}. If the program needs that, give --unconfined",
      in_words({refusals.end() - named, refusals.end()}));
}

}  // namespace torch_reduce
