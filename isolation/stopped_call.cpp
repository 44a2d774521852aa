#include "isolation/stopped_call.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <array>
#include <cerrno>
#include <climits>

#include "support/files.h"

namespace torch_reduce::isolation {
namespace {

using Registers = user_regs_struct;
constexpr int kArguments = 6;
// A function may keep data this far below the stack pointer.
constexpr uint64_t kRedZone = 128;

template <typename Set>
void transfer(__ptrace_request request, pid_t thread, intptr_t kind, Set& set) {
  iovec place{&set, sizeof set};
  ptrace(request, thread, kind, &place);
}

#ifdef __x86_64__
auto& argument_in(auto& r, int place) {
  return *std::array{&r.rdi, &r.rsi, &r.rdx, &r.r10, &r.r8, &r.r9}.at(place);
}
auto& result_in(Registers& registers) {
  return registers.rax;
}
auto number_in(const Registers& registers) {
  return registers.orig_rax;
}
auto stack_in(const Registers& registers) {
  return registers.rsp;
}
void cancel(pid_t /*thread*/, Registers& registers) {
  registers.orig_rax = -1;
}
#else
auto& argument_in(auto& registers, int place) {
  return registers.regs[place];
}
auto& result_in(Registers& registers) {
  return registers.regs[0];
}
auto number_in(const Registers& registers) {
  return registers.regs[8];
}
auto stack_in(const Registers& registers) {
  return registers.sp;
}
void cancel(pid_t thread, Registers& /*registers*/) {
  int none = -1;
  transfer(PTRACE_SETREGSET, thread, NT_ARM_SYSTEM_CALL, none);
}
#endif

iovec remote(uint64_t address, size_t size) {
  return {reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

StoppedCall::StoppedCall(pid_t thread) : thread_(thread) {
  transfer(PTRACE_GETREGSET, thread, NT_PRSTATUS, given_);
  changed_ = given_;
  stack_ = stack_in(given_) - kRedZone;
}

int StoppedCall::number() const {
  return static_cast<int>(number_in(given_));
}

uint64_t StoppedCall::argument(int place) const {
  return argument_in(given_, place);
}

std::string StoppedCall::text_at(uint64_t address) const {
  // An aligned piece never reaches into a page that is not mapped.
  constexpr uint64_t kPiece = 1024;
  for (std::string text; text.size() < PATH_MAX;) {
    const uint64_t next = address + text.size();
    text += bytes_at(next, kPiece - (next % kPiece));
    if (const size_t end = text.find('\0'); end != std::string::npos) return text.substr(0, end);
  }
  throw CallError{ENAMETOOLONG};
}

std::string StoppedCall::bytes_at(uint64_t address, size_t size) const {
  std::string bytes(size, 0);
  const iovec here{bytes.data(), size};
  const iovec there = remote(address, size);
  if (process_vm_readv(thread_, &here, 1, &there, 1, 0) != std::ssize(bytes)) {
    throw CallError{EFAULT};
  }
  return bytes;
}

void StoppedCall::write(uint64_t address, std::string_view bytes) const {
  const iovec here{const_cast<char*>(bytes.data()), bytes.size()};
  const iovec there = remote(address, bytes.size());
  if (process_vm_writev(thread_, &here, 1, &there, 1, 0) != std::ssize(bytes)) {
    throw CallError{EFAULT};
  }
}

std::string StoppedCall::target_of(int descriptor) const {
  const auto name = descriptor == AT_FDCWD ? "/cwd" : "/fd/" + std::to_string(descriptor);
  std::error_code problem;
  std::string target = fs::read_symlink("/proc/" + std::to_string(thread_) + name, problem);
  if (problem) throw CallError{EBADF};
  return target;
}

void StoppedCall::set_argument(int place, uint64_t value) {
  argument_in(changed_, place) = value;
  is_changed_ = true;
}

uint64_t StoppedCall::push(std::string_view bytes) {
  stack_ = (stack_ - bytes.size()) / sizeof(uint64_t) * sizeof(uint64_t);
  // Unlike process_vm_writev, this makes the stack grow.
  ptrace(PTRACE_POKEDATA, thread_, stack_, uint64_t{0});
  write(stack_, bytes);
  return stack_;
}

void StoppedCall::answer(int64_t result) {
  changed_ = given_;
  cancel(thread_, changed_);
  result_in(changed_) = result;
  is_changed_ = is_answered_ = true;
}

void StoppedCall::at_exit(std::function<int64_t(const StoppedCall&, int64_t)> change) {
  at_exit_ = std::move(change);
}

bool StoppedCall::resume() {
  if (is_changed_) transfer(PTRACE_SETREGSET, thread_, NT_PRSTATUS, changed_);
  const bool stops_again = !is_answered_ && (is_changed_ || at_exit_);
  ptrace(stops_again ? PTRACE_SYSCALL : PTRACE_CONT, thread_, 0, 0);
  return stops_again;
}

void StoppedCall::finish() {
  Registers now{};
  transfer(PTRACE_GETREGSET, thread_, NT_PRSTATUS, now);
  auto result = static_cast<int64_t>(result_in(now));
  try {
    if (at_exit_ && result >= 0) result = at_exit_(*this, result);
  } catch (const CallError& error) {
    result = -error.number;
  }
  for (int place = 0; place < kArguments; ++place) argument_in(now, place) = argument(place);
  result_in(now) = result;
  transfer(PTRACE_SETREGSET, thread_, NT_PRSTATUS, now);
  ptrace(PTRACE_CONT, thread_, 0, 0);
}

}  // namespace torch_reduce::isolation
