#include "oracles/reruns.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/error.h"
#include "support/json.h"
#include "support/text.h"
#include "workers/channel.h"

namespace torch_reduce {
namespace {

std::string key_of(const Conditions& conditions, const std::optional<Place>& capture_at) {
  return to_text(conditions) + (capture_at ? to_text(*capture_at) : "");
}

Conditions for_capture() {
  return {.backend = "eager"};
}

}  // namespace

Reruns::Reruns(Plan plan, const Workspace& workspace, std::stop_token stop)
    : plan_(std::move(plan)),
      workspace_(workspace),
      stop_(std::move(stop)),
      folder_(workspace.scratch()) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here changes the environment.
  if (std::getenv("PYTHONHASHSEED") == nullptr) plan_.command.environment["PYTHONHASHSEED"] = "0";
  // Otherwise the idle threads of one run would spin on the cores that another needs.
  if (plan_.runs_at_once > 1) plan_.command.environment["OMP_WAIT_POLICY"] = "PASSIVE";
}

std::function<Watched(const std::stop_token&)> Reruns::prepare(
    const Conditions& conditions, const std::optional<Place>& capture_at) {
  const WatchRequest& first = plan_.request;
  WatchRequest request{.checks_graphs = false,
                       .rerun = conditions,
                       .backend = first.backend,
                       .setup = conditions.compiles ? first.setup : plan_.own_setup,
                       .store = first.store,
                       .reference = first.reference,
                       .capture_at = capture_at,
                       .max_calls = first.max_calls};
  if (conditions.compiles) request.served = first.served;
  const fs::path folder = folder_.path() / std::to_string(++count_);
  fs::create_directory(folder);
  return [plan = plan_, request, folder, &workspace = workspace_](const std::stop_token& stop) {
    return watch_command(plan.command, request, plan.isolation, folder, workspace, plan.limits,
                         stop);
  };
}

void Reruns::start_ahead(const Conditions& conditions, const std::optional<Place>& capture_at) {
  const std::string key = key_of(conditions, capture_at);
  const auto running =
      std::ranges::count_if(ahead_, [](auto& run) { return !run.second.is_done(); });
  if (runs_.contains(key) || ahead_.contains(key) || running + 1 >= plan_.runs_at_once) return;
  ahead_.try_emplace(key, stop_, prepare(conditions, capture_at));
}

void Reruns::start_capture(const Place& place) {
  start_ahead(for_capture(), place);
}

const Watched& Reruns::run(const Conditions& conditions) {
  const std::string key = to_text(conditions);
  if (runs_.contains(key)) return runs_[key];
  const bool is_beside_others = !ahead_.empty();
  const auto begun = ahead_.extract(key);
  Watched watched = begun ? begun.mapped().get() : prepare(conditions)(stop_);
  // The other runs may be to blame, for the memory or the time that they took.
  if (is_beside_others &&
      (!watched.failure.empty() || !ends_well(watched) || !watched.skipped.empty())) {
    for (const auto& other : ahead_) other.second.wait();
    watched = prepare(conditions)(stop_);
  }
  if (!watched.failure.empty()) throw Error(watched.failure);
  return runs_[key] = std::move(watched);
}

void Reruns::start_like(const Watched& first, const Conditions& conditions) {
  const auto falls_short = [&] { return run(conditions).compared.calls < first.compared.calls; };
  if (first.created.empty() || !plan_.isolation.is_on() || !falls_short()) return;
  // Not at once, since it may also have downloaded what the reruns need.
  const Isolation as_they_are = plan_.isolation;
  auto earlier = std::exchange(runs_, {});
  const int64_t calls = earlier.at(to_text(conditions)).compared.calls;
  plan_.isolation = as_they_are.hiding(first.created);
  if (run(conditions).compared.calls > calls) return;
  plan_.isolation = as_they_are;
  runs_ = std::move(earlier);
}

std::vector<SkippedCall> Reruns::skipped() const {
  std::vector<SkippedCall> all;
  for (const auto& [conditions, run] : runs_)
    std::ranges::copy(run.skipped, std::back_inserter(all));
  return all;
}

Watched Reruns::capture(const Place& place) {
  const auto begun = ahead_.extract(key_of(for_capture(), place));
  ahead_.clear();
  // Beside another run, it may have run out of memory.
  if (begun && !begun.mapped().get().captures.empty()) return begun.mapped().get();
  return prepare(for_capture(), place)(stop_);
}

ProgramFinding Reruns::compare(const Watched& first) {
  auto [channel, theirs] = Channel::open();
  const fs::path log = folder_.path() / "log";
  const Process process(workspace_.python_command(first.python, "reruns.service", {}), log,
                        theirs.number());
  theirs = Descriptor();
  channel.send({{"rtol", plan_.request.rtol},
                {"atol", plan_.request.atol},
                // A program that fails has had its plain rerun, which will do.
                {"says_compiling", ends_well(first)},
                {"reuses_outputs", first.reuses_outputs},
                {"overlaps", plan_.runs_at_once > 1}});
  Json message;
  while (true) {
    if (channel.receive(message, after(Seconds::max()), stop_) != Channel::Arrival::message) {
      throw Error("torch-reduce itself failed to compare the reruns: " +
                  last_lines(read_file(log), 1));
    }
    if (message.contains("ahead")) {
      start_ahead(message["ahead"]);
      continue;
    }
    if (!message.contains("rerun")) break;
    const Watched& watched = run(message["rerun"]);
    channel.send({{"folder", watched.events.parent_path()}, {"ends_well", ends_well(watched)}});
  }
  ahead_.clear();
  ProgramFinding finding{.compared = message.at("compared"), .by_chance = message.at("by_chance")};
  message.at("failed").get_to(finding.failed);
  finding.is_undecided = message.at("is_undecided");
  if (!message.at("fault").is_null()) finding.fault = call_fault(message);
  return finding;
}

std::vector<SkippedCall> left_out_of(const ProgramFinding& finding, const Watched& real,
                                     Reruns& reruns) {
  std::vector<SkippedCall> skipped = reruns.skipped();
  std::string ending;
  if (finding.failed) {
    const Watched& run = reruns.run(*finding.failed);
    // A program may check its speed or its graphs, after all of its calls.
    if (finding.is_undecided || run.compared.calls < real.compared.calls) {
      ending = fmt::format("its {} rerun fails: {}{}",
                           finding.failed->compiles ? "compiled" : "uncompiled",
                           how_it_ends(run, reruns.plan().limits.call), advice_on(run.refusals));
    }
  }
  for (const Place& place : real.dynamo_calls) {
    if (!ending.empty()) return {{place, ending}};
    if (finding.compared.contains(place.function)) continue;
    skipped.push_back({place, finding.by_chance > 0
                                  ? "two uncompiled reruns with the same seeds differ there"
                                  : "the reruns of the program do not make that call"});
  }
  return skipped;
}

}  // namespace torch_reduce
