#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/files.h"
#include "support/json_fields.h"

namespace torch_reduce {

/// The user's own source around one line, in UTF-8.
struct Excerpt {
  std::string file;
  int line = 0;
  int first_line = 0;
  std::vector<std::string> lines;
};

/// Nothing if that is not a line of a Python file on this machine.
std::optional<Excerpt> excerpt_of(const std::string& file, int line);

/// The one in that result.json, if any.
std::optional<Excerpt> saved_excerpt(const nlohmann::json& result);

TORCH_REDUCE_HAS_FIELDS(Excerpt)

}  // namespace torch_reduce
