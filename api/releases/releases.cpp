#include "api/releases/releases.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "api/options.h"
#include "api/releases/release_judge.h"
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

FinishedReproducer reproducer_in(const fs::path& folder, const Surroundings& surroundings,
                                 const Options& options, const Findings& findings) {
  FinishedReproducer reproducer{
      {folder / "repro.py"},
      findings.failing ? findings.failing->symptom : findings.outcome.symptoms.front(),
      surroundings,
      Seconds(options.timeout.value_or(kDefaultTimeout)) + kColdStart};
  for (const auto& name : findings.companions) reproducer.files.push_back(folder / name);
  if (fs::exists(folder / "data.pt")) reproducer.files.push_back(folder / "data.pt");
  return reproducer;
}

/// The oldest newer release from which on all that were tried pass.
void offer_upgrade(const ReleaseList& list, Findings& findings) {
  std::string fixed;
  for (const ReleaseTrial& trial : findings.releases->tried) {
    if (trial.result == Trial::Result::fails) fixed.clear();
    const bool is_newer = std::ranges::count(list.newer, trial.version) > 0;
    if (trial.result == Trial::Result::passes && is_newer && fixed.empty()) fixed = trial.version;
  }
  if (fixed.empty()) return;
  findings.ways_out.push_back(
      {.change = "upgrade to PyTorch " + fixed, .kind = WayOut::Kind::upgrade});
}

}  // namespace

void require_releases(const Options& options, const Site& site, const Monitor& monitor) try {
  std::ignore = ReleaseIndex(site, options, monitor.stop()).list(options.versions, "");
} catch (const Error& problem) {
  throw Error(fmt::format("--versions {}: {}", options.versions, problem.what()));
}

void find_releases(const fs::path& folder, const Surroundings& surroundings, const Options& options,
                   const Site& site, Monitor& monitor, Findings& findings) try {
  monitor.announce("listing releases");
  const ReleaseIndex index(site, options, monitor.stop());
  const ReleaseList list = index.list(options.versions, findings.pytorch);
  monitor.notify(forecast(list, index));
  monitor.announce("trying PyTorch " + list.own);
  ReleaseJudge judge(site, reproducer_in(folder, surroundings, options, findings),
                     Isolation::for_edits(site, options.unconfined), index.python(),
                     monitor.stop());
  const auto attempt = [&](const std::string& release) -> ReleaseTrial {
    try {
      if (const auto [is_made, bytes] = index.plan(release); !is_made) {
        monitor.notify(fmt::format("downloading PyTorch {}: {}", release, bytes_in_words(bytes)));
        monitor.announce("installing PyTorch " + release, false);
      }
      const ReleaseEnvironment environment = index.make(release);
      monitor.announce("trying PyTorch " + release);
      monitor.add_cost(1, {});
      return judge.judge(release, environment);
    } catch (const Error& problem) {
      return {release, Trial::Result::invalid, problem.what()};
    }
  };
  findings.releases = {.range = options.versions};
  bisect_releases(list.releases, list.own, attempt, *findings.releases);
  offer_upgrade(list, findings);
} catch (const Error& problem) {
  findings.notes.push_back(fmt::format("No release was tried: {}.", problem.what()));
}

}  // namespace torch_reduce
