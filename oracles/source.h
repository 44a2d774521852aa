#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "support/json_fields.h"

namespace torch_reduce {

/// python/torch_reduce/source/size.py counts these. The earlier weighs more.
struct SourceSize {
  int64_t needs = 0;  ///< Uses of libraries, files, arguments and a GPU.
  int64_t stage = 0;  ///< How much of the compiler it takes.
  int64_t lines = 0;
  int64_t nodes = 0;
  int64_t numbers = 0;

  auto operator<=>(const SourceSize&) const = default;
};

/// A Python program in one file. Only the workers read its syntax.
struct Source {
  std::string text;
  SourceSize size;
  std::vector<std::string> libraries;  ///< Beyond PyTorch's own and the standard ones.
  /// It marks an expression whose value must differ between the two runs.
  bool is_marked = false;
  /// It is a reproducer of wrong values, whose own assertion must fail.
  bool checks_itself = false;
};

/// With a number N, the variable in which a program finds word N of the user's command.
constexpr const char* kArgumentVariable = "REPRO_ARG_";

/// What a reproducer takes from the user's surroundings, or tells of them.
struct Exposure {
  std::vector<std::string> private_parts;  ///< Of the message of its fault.
  std::vector<std::string> variables;      ///< That it reads from the environment.
  bool has_tensor_values = false;
  bool reads_folder = false;  ///< Known only once it has run without.
};

TORCH_REDUCE_HAS_FIELDS(Exposure)
TORCH_REDUCE_HAS_FIELDS(Source)

}  // namespace torch_reduce
