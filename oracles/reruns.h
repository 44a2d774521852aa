#pragma once

// Isolated reruns of the user's command. python/torch_reduce/reruns compares what they leave.

#include <map>

#include "oracles/watch.h"
#include "support/background.h"

namespace torch_reduce {

/// What the program check has found.
struct ProgramFinding {
  std::optional<CallFault> fault;
  std::map<std::string, int64_t> compared;  ///< Calls, by function.
  int64_t by_chance = 0;             ///< Calls that two uncompiled runs do not repeat either.
  std::optional<Conditions> failed;  ///< A rerun that has ended badly.
  bool is_undecided = false;         ///< Only that one could have explained a difference.
};

class Reruns {
 public:
  struct Plan {
    Command command;
    WatchRequest request;  ///< Of the run that the graph check has watched.
    /// Uncompiled runs have this setup and no served files, so they are without any workaround.
    fs::path own_setup;
    Isolation isolation;
    Limits limits;
    int runs_at_once = 1;
  };

  Reruns(Plan plan, const Workspace& workspace, std::stop_token stop);

  /// From now on the runs lack the files that the first has made, if they fall short with them:
  /// a program may refuse its old output folder, or resume from it.
  void start_like(const Watched& first, const Conditions& conditions);
  /// Starts a run that is likely to follow the caller's next one, if there is room for both.
  void start_ahead(const Conditions& conditions, const std::optional<Place>& capture_at = {});
  /// The same for `capture`.
  void start_capture(const Place& place);
  void end_runs_ahead() { ahead_.clear(); }
  void set_limits(Limits limits) { plan_.limits = limits; }
  /// It makes each run once. Throws Error if the watch itself fails.
  const Watched& run(const Conditions& conditions);
  /// The program check, for the run in which the graph check has found nothing.
  ProgramFinding compare(const Watched& first);
  /// The calls that some rerun could not record.
  [[nodiscard]] std::vector<SkippedCall> skipped() const;
  /// Captures that call's graphs, and the call as a whole. They last as long as this object.
  Watched capture(const Place& place);

  [[nodiscard]] const Plan& plan() const { return plan_; }

 private:
  std::function<Watched(const std::stop_token&)> prepare(
      const Conditions& conditions, const std::optional<Place>& capture_at = {});

  Plan plan_;
  const Workspace& workspace_;
  std::stop_token stop_;
  TemporaryFolder folder_;
  int count_ = 0;
  std::map<std::string, Watched> runs_;
  std::map<std::string, Background<Watched>> ahead_;  // Until they are asked for.
};

/// The calls of the real run that the program check has not covered, with the reasons.
std::vector<SkippedCall> left_out_of(const ProgramFinding& finding, const Watched& real,
                                     Reruns& reruns);

}  // namespace torch_reduce
