#include "followups/releases/bisection.h"

#include <algorithm>
#include <bit>
#include <map>
#include <optional>

namespace torch_reduce {
namespace {

/// The next release to try, by its index.
std::optional<size_t> next_release(size_t count, const std::map<size_t, ReleaseTrial>& trials) {
  const auto is_skipped = [&](size_t i) {
    return trials.contains(i) && !trials.at(i).is_telling();
  };
  std::vector<size_t> usable;
  for (size_t i = 0; i < count; ++i) {
    if (!is_skipped(i)) usable.push_back(i);
  }
  if (usable.empty()) return std::nullopt;
  // The newest first: whether an upgrade helps is what a user most wants to know.
  for (const size_t end : {usable.back(), usable.front()}) {
    if (!trials.contains(end)) return end;
  }
  std::optional<size_t> next;
  for (size_t low = 0, high = 1; high < usable.size(); ++high) {
    if (!trials.contains(usable[high])) continue;
    if (high - low > 1 && trials.at(usable[low]).result != trials.at(usable[high]).result) {
      next = usable[(low + high) / 2];
    }
    low = high;
  }
  return next;
}

}  // namespace

void bisect_releases(const std::vector<std::string>& versions, const std::string& known_bad,
                     const TryRelease& attempt, ReleaseHistory& history) {
  std::map<size_t, ReleaseTrial> trials;
  const auto add = [&](size_t index, ReleaseTrial trial) {
    trials[index] = std::move(trial);
    history.tried.clear();
    for (const auto& [place, each] : trials) history.tried.push_back(each);
  };
  if (const auto known = std::ranges::find(versions, known_bad); known != versions.end()) {
    add(known - versions.begin(), {known_bad, Trial::Result::fails});
  }
  while (const auto next = next_release(versions.size(), trials)) {
    add(*next, attempt(versions[*next]));
  }
  history.is_complete = true;
}

int64_t most_releases_tried(const std::vector<std::string>& versions,
                            const std::string& known_bad) {
  // One end, and the halvings between it and the other.
  const auto beside = [](size_t others) -> int64_t {
    return others == 0 ? 0 : 1 + static_cast<int64_t>(std::bit_width(others - 1));
  };
  const size_t known = std::ranges::find(versions, known_bad) - versions.begin();
  if (known == versions.size()) return versions.empty() ? 0 : 1 + beside(versions.size() - 1);
  return beside(known) + beside(versions.size() - 1 - known);
}

}  // namespace torch_reduce
