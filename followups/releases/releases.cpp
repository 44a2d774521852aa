#include "followups/releases/releases.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "followups/releases/release_judge.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

// Beyond a check's own limit: an import without bytecode, and a compiler without caches.
constexpr Seconds kColdStart{600};

std::string bytes_in_words(std::optional<int64_t> bytes) {
  if (!bytes) return "a size that the index does not tell";
  const auto size = static_cast<double>(*bytes);
  if (size >= 1e9) return fmt::format("{:.1f} GB", size / 1e9);
  return size >= 1e6 ? fmt::format("{:.0f} MB", size / 1e6) : fmt::format("{:.0f} kB", size / 1e3);
}

/// One release stands for all: an index without metadata makes uv fetch a wheel to plan it.
std::string forecast(const ReleaseList& list, const ReleaseIndex& index) {
  const int64_t most = most_releases_tried(list.releases, list.own);
  const auto opening = fmt::format("trying up to {} of {} of PyTorch", most,
                                   counted(std::ssize(list.releases), "release"));
  for (const auto& release : std::views::reverse(list.releases)) {
    if (release == list.own) continue;
    try {
      const auto [is_made, bytes] = index.plan(release);
      if (is_made) continue;
      return fmt::format(
          "{}; each that is not yet in {} downloads {}{}{}", opening, list.cache,
          bytes ? "about " : "", bytes_in_words(bytes),
          bytes ? ", so roughly " + bytes_in_words(*bytes * most) + " if all are needed" : "");
    } catch (const Error&) {
      continue;  // The search names it, if it comes to it.
    }
  }
  return opening + "; nothing needs a download";
}

std::string upgrade_in(const ReleaseHistory& history, const ReleaseList& list) {
  std::string fixed;
  for (const ReleaseTrial& trial : history.tried) {
    if (trial.result == Trial::Result::fails) fixed.clear();
    const bool is_newer = std::ranges::count(list.newer, trial.version) > 0;
    if (trial.result == Trial::Result::passes && is_newer && fixed.empty()) fixed = trial.version;
  }
  return fixed;
}

ReleaseTrial try_release(const std::string& release, const ReleaseIndex& index, ReleaseJudge& judge,
                         Monitor& monitor) try {
  if (const auto [is_made, bytes] = index.plan(release); !is_made) {
    monitor.notify(fmt::format("downloading PyTorch {}: {}", release, bytes_in_words(bytes)));
    monitor.announce("installing PyTorch " + release, false);
  }
  const ReleaseEnvironment environment = index.make(release);
  monitor.announce("trying PyTorch " + release);
  monitor.add_cost(1);
  return judge.judge(release, environment);
} catch (const Error& problem) {
  return {release, Trial::Result::invalid, problem.what()};
}

}  // namespace

void require_releases(const RunContext& context) try {
  std::ignore = ReleaseIndex(context.workspace(), context.options, context.monitor.stop())
                    .list(context.options.versions, "");
} catch (const Error& problem) {
  throw Error(fmt::format("--versions {}: {}", context.options.versions, problem.what()));
}

Releases find_releases(const RunContext& context, const Reduction& reduction,
                       const fs::path& folder, const Surroundings& surroundings) {
  const auto& [servers, monitor, options] = context;
  const Reproducer& reproducer = reduction.reproducer.value();
  Releases found;
  const auto bisect = [&] {
    monitor.announce("listing releases");
    const ReleaseIndex index(context.workspace(), options, monitor.stop());
    const ReleaseList list = index.list(options.versions, reduction.pytorch);
    monitor.notify(forecast(list, index));
    monitor.announce("trying PyTorch " + list.own);
    ReleaseJudge judge(context.workspace(),
                       {.files = reproducer.files_in(folder),
                        .python = index.python(),
                        .surroundings = surroundings,
                        .isolation = Isolation::for_edits(context.workspace(), options.unconfined),
                        .limit = timeout_of(options) + kColdStart},
                       reproducer.symptom, monitor.stop());
    ReleaseHistory& history = found.history.emplace(ReleaseHistory{.range = options.versions});
    const auto attempt = [&](const std::string& release) {
      return try_release(release, index, judge, monitor);
    };
    bisect_releases(list.releases, list.own, attempt, history);
    found.upgrade = upgrade_in(history, list);
  };
  try {
    monitor.attempt(bisect);
  } catch (const Error& problem) {
    found.notes.push_back(monitor.note_on("No release was tried", problem));
  }
  return found;
}

}  // namespace torch_reduce
