#pragma once

#include <string>
#include <vector>

#include "support/files.h"

namespace torch_reduce {

/// A compiler, as its file describes it; docs/architecture.md lists the keys.
struct Backend {
  /// An argument of the compile call that an explanation varies.
  struct Option {
    std::string name;
    std::string subject;
    std::vector<std::string> values;       ///< In Python.
    std::vector<std::string> slow_values;  ///< Not tried on a program with one of `slow_ops`.
    std::vector<std::string> slow_ops;
  };

  std::string name;
  /// The user's file, which must lie beside the reproducer, and the function named in it.
  fs::path companion;
  std::string function;
  std::string helper;  ///< Code that the reproducer must hold.
  /// Python for the compiled `f`, with a place for `{options}` and perhaps for `{inputs}`.
  std::string call;
  bool uses_dynamo = false;

  std::vector<std::string> stages;      ///< The backends that do a part of its work, and itself.
  std::vector<std::string> subsystems;  ///< Of its last stage, as PyTorch's bisector names them.
  std::vector<std::string> neighbours;  ///< Other backends that are worth a try.
  std::vector<Option> options;
  std::vector<std::string> switches;       ///< Configs that an explanation turns on.
  std::vector<std::string> own_arguments;  ///< Those that no other backend takes.
  std::string align_random;                ///< A statement that makes it draw as eager does.
  std::string has_compiled;                ///< An expression that is false if it did nothing.
  std::string otherwise;                   ///< What to say then.
  bool builds_kernels = false;             ///< It gains from warming up, and from several cores.
  bool compiles = true;

  /// From the text of `--backend`. Throws Error if a description is damaged.
  static Backend named(const std::string& text);
};

}  // namespace torch_reduce
