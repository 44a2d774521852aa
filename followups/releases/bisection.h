#pragma once

#include <functional>

#include "report/release_history.h"

namespace torch_reduce {

using TryRelease = std::function<ReleaseTrial(const std::string& version)>;

/// Tries the ends of `versions`, and bisects wherever two neighbours among those and `known_bad`
/// differ. A release that neither fails nor passes gives way to the one beside it.
/// The trials are in `history` as they come, so an interruption keeps them.
void bisect_releases(const std::vector<std::string>& versions, const std::string& known_bad,
                     const TryRelease& attempt, ReleaseHistory& history);

/// How many releases that takes at worst, if none is skipped.
int64_t most_releases_tried(const std::vector<std::string>& versions, const std::string& known_bad);

}  // namespace torch_reduce
