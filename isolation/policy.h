#pragma once

// What the supervisor of an isolated run is told, and what it tells. Both are files in the run's
// folder, which also holds all that the run writes. docs/isolation.md gives the reasons.

#include <map>
#include <string>
#include <vector>

#include "support/files.h"
#include "support/json_fields.h"

namespace torch_reduce::isolation {

struct Policy {
  /// Folders that are written for real. A relative one lies in TMPDIR, and a final `*` stands for
  /// any rest of a name.
  std::vector<std::string> writable;
  /// Files that the run finds at another path, by that path.
  std::map<std::string, std::string> placed;
  /// Paths at which the run finds nothing.
  std::vector<std::string> hidden;
  bool has_network = false;
};

TORCH_REDUCE_HAS_FIELDS(Policy)
void write_policy(const fs::path& folder, const Policy& policy);
Policy read_policy(const fs::path& folder);

/// `what` completes "it was refused", as in "a connection to 10.0.0.1:80".
void add_refusal(const fs::path& folder, const std::string& what);
std::vector<std::string> read_refusals(const fs::path& folder);

}  // namespace torch_reduce::isolation
