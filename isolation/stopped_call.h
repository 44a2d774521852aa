#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace torch_reduce::isolation {

/// Thrown to make the stopped call fail with this errno.
struct CallError {
  int number = 0;
};

/// A system call of a traced thread, at its entry or its exit. What touches the thread's memory
/// throws CallError.
class StoppedCall {
 public:
  explicit StoppedCall(pid_t thread);

  [[nodiscard]] pid_t thread() const { return thread_; }
  [[nodiscard]] int number() const;
  /// As the thread gave it.
  [[nodiscard]] uint64_t argument(int place) const;
  [[nodiscard]] int integer(int place) const { return static_cast<int>(argument(place)); }
  [[nodiscard]] std::string text_at(uint64_t address) const;
  [[nodiscard]] std::string bytes_at(uint64_t address, size_t size) const;
  void write(uint64_t address, std::string_view bytes) const;
  /// The real path behind a descriptor, or the current folder for AT_FDCWD.
  [[nodiscard]] std::string target_of(int descriptor) const;

  void set_argument(int place, uint64_t value);
  /// Puts the bytes below the thread's stack, and returns their address.
  uint64_t push(std::string_view bytes);
  /// The kernel does not make the call.
  void answer(int64_t result);
  /// `change` gets the kernel's result, unless that is an error, and returns the thread's.
  void at_exit(std::function<int64_t(const StoppedCall&, int64_t)> change);

  /// Lets the call go on. True if `finish` is due at the thread's next stop for a system call.
  bool resume();
  /// Also gives the thread its own arguments back, since compiled code may still use them.
  void finish();

 private:
  pid_t thread_;
  user_regs_struct given_{};
  user_regs_struct changed_{};
  uint64_t stack_ = 0;
  bool is_changed_ = false;
  bool is_answered_ = false;
  std::function<int64_t(const StoppedCall&, int64_t)> at_exit_;
};

template <typename Plain>
std::string_view bytes_of(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// Bytes that are missing count as zeros.
template <typename Plain>
Plain from_bytes(std::string_view bytes) {
  Plain value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

}  // namespace torch_reduce::isolation
