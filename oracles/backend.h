#pragma once

#include <map>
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

  /// A rung of the ladder that tells whose fault it is.
  struct Stage {
    std::string name;
    std::string backend;  ///< Another one, or `BACKEND@FUNCTION` for a function of the same file.
    std::vector<std::string> subsystems;  ///< Of such a function.
    std::string project;                  ///< Who is at fault there, if the file says.
    std::string issues;                   ///< Where they take reports.
  };

  /// Other arguments for the call, which may avoid a fault.
  struct Workaround {
    std::string subsystem;  ///< If not empty, only for a fault there; it may name `{application}`.
    std::map<std::string, std::string> arguments;  ///< In Python.
    std::string change;
    std::string lines;
    // In the user's own program, it is a `statement` at the top, or each call of these `functions`
    // gives way to one of the `spellings`, which has `{}` for the first argument.
    std::string statement;
    std::vector<std::string> functions;
    std::vector<std::string> spellings;
  };

  std::string name;
  /// The user's file, which must lie beside the reproducer, and the function named in it.
  fs::path companion;
  std::string function;
  std::string helper;  ///< Code that the reproducer must hold.
  /// Files of ours that lie beside the reproducer, which then imports the first, its own.
  std::vector<fs::path> beside;
  /// Python for the compiled `f`, with a place for `{options}` and perhaps for `{inputs}` and for
  /// `{weights}`, the positions of those among them.
  std::string call;
  bool uses_dynamo = false;

  std::vector<Stage> stages;            ///< Each does a part of its work, and the last all.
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
  /// It knows neither layouts, nor writes to inputs, nor gradients.
  bool only_values = false;
  std::vector<std::string> without_gradients;  ///< Arguments with which it computes none.
  fs::path warm_up;  ///< Its file, if that has a `warm_up` for the fork server.
  /// If not empty, all its arguments, each with its values where those are few.
  std::map<std::string, std::vector<std::string>> accepts;
  /// For the output folder: each name, and the function that gives its bytes.
  std::map<std::string, std::string> files;
  bool has_cpp_reproducer = false;  ///< Its `files` have all that repro.cpp needs.
  std::vector<Workaround> workarounds;

  /// From the text of `--backend`. Throws Error if a description is damaged.
  static Backend named(const std::string& text);

 private:
  static Backend whole(const std::string& text);
};

}  // namespace torch_reduce
