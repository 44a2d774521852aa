#include "minifier/releases/bisection.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>

#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

bool is_telling(const ReleaseTrial& trial) {
  return trial.result == Trial::Result::fails || trial.result == Trial::Result::passes;
}

/// The next release to try, by its index.
std::optional<size_t> next_release(size_t count, const std::map<size_t, ReleaseTrial>& trials) {
  const auto is_skipped = [&](size_t i) { return trials.contains(i) && !is_telling(trials.at(i)); };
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

std::vector<std::string> versions_that(const ReleaseHistory& history, Trial::Result result) {
  std::vector<std::string> versions;
  for (const auto& trial : history.tried) {
    if (trial.result == result) versions.push_back(trial.version);
  }
  return versions;
}

/// Fills in the releases around each change, and returns a clause for it.
std::vector<std::string> describe_changes(const ReleaseHistory& history, Json& out) {
  std::vector<std::string> clauses;
  const ReleaseTrial* before = nullptr;
  std::vector<std::string> suspects;  // A skipped release may be the one that changed.
  for (const auto& trial : history.tried) {
    suspects.push_back(trial.version);
    if (!is_telling(trial)) continue;
    if (before != nullptr && before->result != trial.result) {
      const bool came = trial.result == Trial::Result::fails;
      out[came ? "last_good" : "last_bad"] = before->version;
      out[came ? "first_bad" : "first_fixed"] = trial.version;
      const auto when = history.is_complete ? "in " + in_words(suspects, "or")
                                            : "in " + trial.version + " or earlier";
      clauses.push_back(fmt::format("{} {} ({} {})", came ? "came" : "fixed", when, before->version,
                                    came ? "is fine" : "fails"));
    }
    before = &trial;
    suspects.clear();
  }
  if (!clauses.empty() && before->result == Trial::Result::fails &&
      out["first_bad"] != before->version) {
    clauses.push_back("still there in " + before->version);
  }
  return clauses;
}

std::string without_change(const ReleaseHistory& history) {
  const auto failing = versions_that(history, Trial::Result::fails);
  const auto passing = versions_that(history, Trial::Result::passes);
  if (!failing.empty()) return "fails on all that were tried: " + in_words(failing);
  if (!passing.empty()) return "passes on all that were tried: " + in_words(passing);
  return "no release could be checked";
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

void to_json(Json& out, const ReleaseHistory& history) {
  out = {{"range", history.range}, {"tried", Json::array()}, {"last_good", nullptr},
         {"first_bad", nullptr},   {"last_bad", nullptr},    {"first_fixed", nullptr}};
  auto clauses = describe_changes(history, out);
  if (clauses.empty()) clauses.push_back(without_change(history));
  for (const auto& [result, remark] : {std::pair{Trial::Result::invalid, "cannot run it"},
                                       {Trial::Result::other_fault, "another fault"}}) {
    if (const auto skipped = versions_that(history, result); !skipped.empty()) {
      clauses.push_back(fmt::format("skipped {} ({})", in_words(skipped), remark));
    }
  }
  out["text"] = join(clauses, "; ");
  for (const auto& trial : history.tried) {
    const auto* result = trial.result == Trial::Result::fails ? "fails" : "passes";
    out["tried"].push_back({{"version", trial.version},
                            {"result", is_telling(trial) ? result : "skipped"},
                            {"reason", trial.reason}});
  }
}

}  // namespace torch_reduce
