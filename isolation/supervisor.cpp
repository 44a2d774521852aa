#include "isolation/supervisor.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <utility>

#include "support/error.h"

namespace torch_reduce::isolation {
namespace {

constexpr intptr_t kTraceOptions = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD |
                                   PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
                                   PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL;
constexpr int kSyscallStop = SIGTRAP | 0x80;

pid_t thread_in_event(pid_t id) {
  unsigned long message = 0;
  ptrace(PTRACE_GETEVENTMSG, id, 0, &message);
  return static_cast<pid_t>(message);
}

void go_on(pid_t id, intptr_t signal = 0) {
  ptrace(PTRACE_CONT, id, 0, signal);
}

}  // namespace

Supervisor::Supervisor(const fs::path& folder, pid_t root) : root_(root) {
  threads_[root].sandbox = std::make_shared<Sandbox>(folder, root, nullptr);
  if (ptrace(PTRACE_SEIZE, root, 0, kTraceOptions) != 0) {
    throw std::system_error(errno, std::generic_category());
  }
}

void Supervisor::run() {
  while (threads_.contains(root_)) {
    int status = 0;
    const pid_t id = TEMP_FAILURE_RETRY(waitpid(-1, &status, __WALL));
    if (id < 0) return;
    WIFSTOPPED(status) ? on_stop(id, status) : on_end(id);
  }
}

void Supervisor::on_stop(pid_t id, int status) {
  const auto known = threads_.find(id);
  if (known == threads_.end()) {
    early_.insert(id);
    return;
  }
  Thread& thread = known->second;
  auto unfinished = std::exchange(thread.unfinished, std::nullopt);
  const int signal = WSTOPSIG(status);
  switch (status >> 16) {
    case PTRACE_EVENT_SECCOMP:
      return on_call(id, thread);
    case PTRACE_EVENT_FORK:
    case PTRACE_EVENT_VFORK:
    case PTRACE_EVENT_CLONE:
      on_new_thread(thread_in_event(id), thread.sandbox);
      return go_on(id);
    case PTRACE_EVENT_EXEC:
      // A thread that starts a program takes the id of its process.
      if (const pid_t former = thread_in_event(id); former != id) threads_.erase(former);
      return go_on(id);
    case PTRACE_EVENT_STOP:
      // With another signal, job control has stopped it, and it stays so.
      ptrace(signal == SIGTRAP ? PTRACE_CONT : PTRACE_LISTEN, id, 0, 0);
      return;
    default:
      if (signal == kSyscallStop && unfinished) return unfinished->finish();
      return go_on(id, signal == kSyscallStop ? 0 : signal);
  }
}

void Supervisor::on_call(pid_t id, Thread& thread) {
  StoppedCall call(id);
  try {
    const auto* syscall = std::ranges::find(kSyscalls, call.number(), &Syscall::number);
    if (syscall == kSyscalls.end()) throw CallError{ENOSYS};
    if (syscall->action == Action::nest) {
      thread.sandbox =
          std::make_shared<Sandbox>(call.text_at(call.argument(1)), id, thread.sandbox);
      call.answer(0);
    } else {
      thread.sandbox->serve(call, *syscall);
    }
  } catch (const CallError& error) {
    call.answer(-error.number);
  } catch (const std::system_error& error) {
    call.answer(-error.code().value());
  } catch (const Error&) {
    call.answer(-EIO);
  }
  if (call.resume()) thread.unfinished = std::move(call);
}

void Supervisor::on_new_thread(pid_t id, const std::shared_ptr<Sandbox>& sandbox) {
  threads_[id] = {sandbox};
  sandbox->add_member(id);
  if (early_.erase(id) > 0) go_on(id);
}

void Supervisor::on_end(pid_t id) {
  early_.erase(id);
  const auto ended = threads_.extract(id);
  if (ended.empty() || ended.mapped().sandbox->root() != id) return;
  for (const auto& [other, thread] : threads_) {
    if (ended.mapped().sandbox->has_member(other)) kill(other, SIGKILL);
  }
}

}  // namespace torch_reduce::isolation
