#pragma once

#include "isolation/sandbox.h"

namespace torch_reduce::isolation {

/// Traces a thread and all that it starts, and serves their system calls from their sandboxes.
/// If this process dies, the kernel kills them.
class Supervisor {
 public:
  /// Throws std::system_error if the thread cannot be traced.
  Supervisor(const fs::path& folder, pid_t root);

  /// Returns once the root has ended.
  void run();

 private:
  struct Thread {
    std::shared_ptr<Sandbox> sandbox;
    std::optional<StoppedCall> unfinished;
  };

  void on_stop(pid_t id, int status);
  void on_call(pid_t id, Thread& thread);
  void on_new_thread(pid_t id, const std::shared_ptr<Sandbox>& sandbox);
  void on_end(pid_t id);

  pid_t root_;
  std::map<pid_t, Thread> threads_;
  std::set<pid_t> early_;  // Stopped before their parent has told of them.
};

}  // namespace torch_reduce::isolation
