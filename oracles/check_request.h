#pragma once

#include <set>

#include "oracles/serialise.h"
#include "support/json.h"

namespace torch_reduce {

/// What a checking worker is asked. python/torch_reduce/worker/check_request.py is Python's side.
struct CheckRequest {
  std::string task =
      "check";  ///< Or "write" for a backend's `file`, or "inspect" into that folder.
  std::set<std::string> ops, dtypes;
  bool is_random = false, has_kept_calls = false, has_steps = false, accumulates = false;
  std::vector<std::string> arguments;
  std::string key;  ///< A digest of all that the compiler sees.
  std::string statements, definitions, make_inputs, reference, compiled, here, imports_from;
  bool uses_dynamo = false, builds_kernels = false, only_values = false;
  std::string has_compiled, otherwise;
  Json saved;
  int64_t seed = 0;
  std::string device;
  Target target;
  bool side_by_side = false, skips_compiler = false;
  std::string file, other_code;

  NLOHMANN_DEFINE_TYPE_INTRUSIVE(CheckRequest, task, ops, dtypes, is_random, has_kept_calls,
                                 has_steps, accumulates, arguments, key, statements, definitions,
                                 make_inputs, reference, compiled, here, imports_from, uses_dynamo,
                                 builds_kernels, only_values, has_compiled, otherwise, saved, seed,
                                 device, target, side_by_side, skips_compiler, file, other_code)
};

}  // namespace torch_reduce
