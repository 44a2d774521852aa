#include <gmock/gmock.h>

#include "followups/releases/bisection.h"
#include "support/json.h"

namespace torch_reduce::testing {
namespace {

std::vector<std::string> numbered(size_t count) {
  std::vector<std::string> versions(count);
  for (size_t i = 0; i < count; ++i) versions[i] = std::to_string(i);
  return versions;
}

/// A letter for each release: good, bad, the Bad one under test, skipped, or another fault.
Json bisected(const std::string& letters, int64_t* tries = nullptr) {
  ReleaseHistory history;
  const auto attempt = [&](const std::string& version) {
    using enum Trial::Result;
    if (tries != nullptr) ++*tries;
    const std::map<char, Trial::Result> results = {
        {'g', passes}, {'b', fails}, {'s', invalid}, {'a', other_fault}};
    return ReleaseTrial{version, results.at(letters[std::stoi(version)])};
  };
  bisect_releases(numbered(letters.size()), std::to_string(letters.find('B')), attempt, history);
  return history;
}

TEST(Releases, EveryStretchOfBadOnesIsFoundWithinTheForecast) {
  constexpr size_t kCount = 13;
  for (size_t first = 1; first + 1 < kCount; ++first) {
    for (size_t last = first; last + 1 < kCount; ++last) {
      for (size_t own = first; own <= last; ++own) {
        std::string letters(kCount, 'g');
        letters.replace(first, last - first + 1, last - first + 1, 'b')[own] = 'B';
        int64_t tries = 0;
        const Json found = bisected(letters, &tries);
        EXPECT_EQ(found["first_bad"], std::to_string(first)) << letters;
        EXPECT_EQ(found["first_fixed"], std::to_string(last + 1)) << letters;
        EXPECT_LE(tries, most_releases_tried(numbered(kCount), std::to_string(own))) << letters;
      }
    }
  }
}

TEST(Releases, SayOnlyWhatWasSeen) {
  for (const auto& [letters, text] : std::map<std::string, std::string>{
           {"bbbgg", "fixed in 3 (2 fails)"},
           {"gbbb", "came in 1 (0 is fine); still there in 3"},
           {"gsab",
            "came in 1, 2 or 3 (0 is fine); skipped 1 (cannot run it); skipped 2 (another fault)"},
           {"ssbB", "fails on all that were tried: 2 and 3; skipped 0 and 1 (cannot run it)"},
           {"ggg", "passes on all that were tried: 0 and 2"},
           {"s", "no release could be checked; skipped 0 (cannot run it)"}}) {
    EXPECT_EQ(bisected(letters)["text"], text);
  }
}

}  // namespace
}  // namespace torch_reduce::testing
