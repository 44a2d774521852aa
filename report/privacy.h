#pragma once

#include <string>
#include <vector>

#include "support/json_fields.h"

namespace torch_reduce {

/// Something that report.md must not show. A run lists them in result.json, so that the report is
/// the same wherever it is written again.
struct Redaction {
  std::string text;
  std::string by;
  bool is_word = false;  ///< It may be part of a longer word, which stays.
};

/// Those that the result has need of: the `private_parts`, and from this process's surroundings
/// the home folder, the user's and the host's name, and variables whose names suggest a secret.
std::vector<Redaction> redactions_for(const nlohmann::json& result,
                                      const std::vector<std::string>& private_parts);

/// The text without those, and without the folders of its paths.
std::string anonymised(std::string text, const std::vector<Redaction>& redactions);

TORCH_REDUCE_HAS_FIELDS(Redaction)

}  // namespace torch_reduce
