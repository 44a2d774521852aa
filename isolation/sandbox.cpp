#include "isolation/sandbox.h"

#include <cerrno>

#include "isolation/file_calls.h"

namespace torch_reduce::isolation {

Sandbox::Sandbox(const fs::path& folder, pid_t root, std::shared_ptr<Sandbox> parent)
    : Sandbox(folder, read_policy(folder), root, std::move(parent)) {}

Sandbox::Sandbox(const fs::path& folder, const Policy& policy, pid_t root,
                 std::shared_ptr<Sandbox> parent)
    : folder_(folder),
      root_(root),
      parent_(std::move(parent)),
      members_{root},
      overlay_(folder, policy, parent_ ? &parent_->overlay_ : nullptr),
      listings_(overlay_),
      sockets_(folder, policy.has_network, overlay_) {}

void Sandbox::add_member(pid_t thread) {
  members_.insert(thread);
  if (parent_) parent_->add_member(thread);
}

void Sandbox::serve(StoppedCall& call, const Syscall& syscall) {
  switch (syscall.action) {
    case Action::list:
      return listings_.serve(call);
    case Action::bind:
    case Action::listen:
    case Action::connect:
    case Action::send_to:
    case Action::send_message:
    case Action::get_address:
      return sockets_.serve(call, syscall.action);
    case Action::signal:
      return check_signal(call);
    default:
      return serve_file_call(call, syscall, overlay_);
  }
}

void Sandbox::check_signal(const StoppedCall& call) const {
  const pid_t target = call.integer(0);
  // Signal 0 only asks whether a process is there. A negative target is a group, by its leader.
  const bool only_asks = call.number() == SYS_kill && call.integer(1) == 0;
  if (only_asks || target == 0 || (target != -1 && has_member(std::abs(target)))) return;
  add_refusal(folder_, "a signal to process " + std::to_string(target));
  throw CallError{EPERM};
}

}  // namespace torch_reduce::isolation
