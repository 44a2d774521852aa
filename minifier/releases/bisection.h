#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "minifier/explain/explanation.h"

namespace torch_reduce {

/// What the reproducer did on one release of PyTorch.
struct ReleaseTrial {
  std::string version;
  Trial::Result result = Trial::Result::invalid;
  std::string reason;  ///< Why it neither fails nor passes.
};

struct ReleaseHistory {
  std::string range;
  std::vector<ReleaseTrial> tried;  ///< The oldest first.
  bool is_complete = false;
};

using TryRelease = std::function<ReleaseTrial(const std::string& version)>;

/// Tries the ends of `versions`, and bisects wherever two neighbours among those and `known_bad`
/// differ. A release that neither fails nor passes gives way to the one beside it.
/// The trials are in `history` as they come, so an interruption keeps them.
void bisect_releases(const std::vector<std::string>& versions, const std::string& known_bad,
                     const TryRelease& attempt, ReleaseHistory& history);

/// How many releases that takes at worst, if none is skipped.
int64_t most_releases_tried(const std::vector<std::string>& versions, const std::string& known_bad);

/// With the releases on both sides of each change, and all of it in words.
void to_json(nlohmann::json& out, const ReleaseHistory& history);

}  // namespace torch_reduce
