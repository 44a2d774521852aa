#pragma once

#include <stdexcept>

namespace torch_reduce {

/// A problem that the user can act on. Its message names the cause and the next step.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Unwinds work whose stop token was triggered.
class Stopped : public std::exception {
 public:
  [[nodiscard]] const char* what() const noexcept override { return "interrupted"; }
};

}  // namespace torch_reduce
