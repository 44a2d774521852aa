#include "isolation/enter.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdio>

#include "isolation/syscalls.h"

namespace torch_reduce::isolation {
namespace {

#ifdef __x86_64__
constexpr uint32_t kArchitecture = AUDIT_ARCH_X86_64;
#else
constexpr uint32_t kArchitecture = AUDIT_ARCH_AARCH64;
#endif
constexpr uint32_t kUnavailable = SECCOMP_RET_ERRNO | ENOSYS;

class Filter {
 public:
  Filter() {
    load(offsetof(seccomp_data, arch));
    skip(BPF_JEQ, kArchitecture, 1, 0);
    answer(kUnavailable);
    load(offsetof(seccomp_data, nr));
    skip(BPF_JGT, kLastKnownSyscall, 0, 1);
    answer(kUnavailable);
    for (const Syscall& call : kSyscalls) {
      const uint16_t test = size_;
      skip(BPF_JEQ, call.number, 0, 0);
      decide(call);
      code_[test].jf = size_ - test - 1;
    }
    answer(SECCOMP_RET_ALLOW);
  }

  bool install() {
    const sock_fprog program{size_, code_.data()};
    // Without the flag, which came in Linux 4.17, some kernels slow a filtered process's
    // arithmetic.
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                   &program) == 0 ||
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
  }

 private:
  /// The frequent forms of some calls name no path or address, and need not stop.
  void decide(const Syscall& call) {
    if (call.action == Action::unavailable) return answer(kUnavailable);
    if (call.action == Action::nest) {
      load_argument(0);
      skip(BPF_JEQ, kNestOption, 1, 0);
      answer(SECCOMP_RET_ALLOW);
    } else if (call.action == Action::send_to) {
      load_argument(5);
      skip(BPF_JEQ, 0, 0, 1);
      answer(SECCOMP_RET_ALLOW);
    } else if ((call.action == Action::stat || call.action == Action::statx) && call.flags >= 0) {
      load_argument(call.flags);
      skip(BPF_JSET, AT_EMPTY_PATH, 0, 1);
      answer(SECCOMP_RET_ALLOW);
    }
    answer(SECCOMP_RET_TRACE);
  }

  void load(uint32_t offset) { code_[size_++] = {BPF_LD | BPF_W | BPF_ABS, 0, 0, offset}; }
  void load_argument(int place) { load(offsetof(seccomp_data, args) + (place * sizeof(uint64_t))); }
  void skip(uint16_t test, uint32_t value, uint8_t if_true, uint8_t if_false) {
    code_[size_++] = {static_cast<uint16_t>(BPF_JMP | test | BPF_K), if_true, if_false, value};
  }
  void answer(uint32_t value) { code_[size_++] = {BPF_RET | BPF_K, 0, 0, value}; }

  std::array<sock_filter, 5 * kSyscalls.size()> code_{};
  uint16_t size_ = 0;
};

/// Returns 0 once it traces this thread, or else the error's number.
int start_supervisor(const char* supervisor, const char* folder) {
  std::array<int, 2> answer{};
  if (pipe2(answer.data(), O_CLOEXEC) != 0) return errno;
  std::array<char, 16> thread{};
  std::snprintf(thread.data(), thread.size(), "%d", gettid());
  std::array<const char*, 5> words = {supervisor, "--supervise", folder, thread.data(), nullptr};
  posix_spawn_file_actions_t actions{};
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, answer[1], STDOUT_FILENO);
  // By default, Yama lets only an ancestor trace a process.
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
  pid_t child = 0;
  int problem =
      posix_spawn(&child, supervisor, &actions, nullptr, const_cast<char**>(words.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(answer[1]);
  if (problem == 0) {
    TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
    if (TEMP_FAILURE_RETRY(read(answer[0], &problem, sizeof problem)) <= 0) problem = ECHILD;
  }
  close(answer[0]);
  prctl(PR_SET_PTRACER, 0, 0, 0, 0);
  return problem;
}

}  // namespace
}  // namespace torch_reduce::isolation

const char* torch_reduce_isolate(const char* supervisor, const char* folder) {
  using namespace torch_reduce::isolation;
  // The kernel writes a core dump by itself.
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
  if (prctl(kNestOption, folder, 0, 0, 0) == 0) return nullptr;
  if (const int problem = start_supervisor(supervisor, folder); problem != 0) {
    errno = problem;
    return "ptrace";
  }
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && Filter().install() ? nullptr : "seccomp";
}
