#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace torch_reduce {

/// What code may do about a problem. It crosses processes with the message.
enum class Cause : uint8_t {
  input,  ///< Something that the user gave or set up.
  no_pytorch,
  unknown_op,
  invalid_program,  ///< It fails without any compiler, or gives the compiler nothing to do.
  out_of_memory,
  cannot_write,
  cannot_isolate,
  tool,  ///< This tool's own failure.
};

/// A problem whose message, for the user, names the cause and the next step.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, Cause cause = Cause::input)
      : std::runtime_error(message), cause_(cause) {}
  [[nodiscard]] Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

/// Unwinds work whose stop token was triggered.
class Stopped : public std::exception {
 public:
  [[nodiscard]] const char* what() const noexcept override { return "interrupted"; }
};

}  // namespace torch_reduce
