#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "minifier/explain/explanation.h"
#include "minifier/graph_form.h"
#include "minifier/releases/bisection.h"
#include "minifier/ways_out/way_out.h"
#include "oracles/source.h"
#include "oracles/watch.h"
#include "report/excerpt.h"

namespace torch_reduce {

/// Of result.json and index.json, which only ever gain fields.
constexpr int kFormat = 1;

struct Extent {
  int64_t ops = 0;
  int64_t elements = 0;
  static Extent of(const Program& program) {
    return {program.op_count(), program.input_elements()};
  }
};

/// How far passes over Python source have come.
struct SourceProgress {
  int64_t lines_before = 0;  ///< Of the user's own files; 0 unless the search began with those.
  int64_t lines = 0;
  std::map<std::string, std::string> libraries;  ///< Those that must stay, with their versions.
};

/// All that a run has found out so far.
struct Findings {
  /// "running", "finished", "interrupted" or "time limit".
  std::string status = "running";
  std::string source;
  Target target;
  std::string device;
  std::string pytorch;
  Extent before;
  int64_t checks = 0;
  /// The checks and seconds that it took to reach the final number of ops.
  int64_t checks_for_ops = 0;
  double seconds_for_ops = 0;
  double seconds = 0;
  double checking_seconds = 0;  ///< Summed over the checks.

  bool has_verdict = false;
  Compared compared;
  std::optional<Place> location;   ///< Of the fault in the user's own program.
  Outcome outcome;                 ///< Of the whole model.
  std::optional<Failing> failing;  ///< The smallest so far.
  SourceProgress source_progress;
  std::string reproducer;
  Exposure exposure;  ///< Of one that source passes have made.
  /// Whether the reproducer failed in a fresh process; nothing before that is tried.
  std::optional<bool> verified;
  std::string backward_reproducer;
  std::vector<std::string> companions;  ///< The user's files that lie beside the reproducer.
  Explanation explanation;
  std::vector<WayOut> ways_out;         ///< The best first.
  std::vector<std::string> ways_tried;  ///< A line for each candidate that did not cure.
  std::optional<Speeds> speeds;
  int64_t checks_for_ways_out = 0;
  int64_t runs_for_ways_out = 0;  ///< Of the user's command or model, with a candidate.

  std::string kernel;
  std::optional<bool> dynamo_says_same;
  std::string environment;
  std::string sanitizer;
  std::string sanitizer_findings;
  std::vector<std::string> notes;
  std::string shortage;  ///< A note on running out of memory.
  std::string why_no_model;
  std::string why_no_archive;
  std::vector<std::string> backend_files;
  std::string why_unchecked;  ///< Why the search had to pass over a candidate.

  std::optional<ReleaseHistory> releases;
  /// From the run that is resumed. The user may have edited the file since.
  std::optional<Excerpt> earlier_excerpt;
};

/// The content of result.json; docs/formats.md describes it. The reports are made from it alone.
nlohmann::json to_result(const Findings& findings);

/// What a resumed run keeps of the verdict on the user's program.
nlohmann::json saved_findings(const Findings& findings);
Findings restored_findings(const nlohmann::json& saved);
/// Those of an earlier result.json stand until a resumed run has proven its own.
void restore_ways_out(const nlohmann::json& result, Findings& findings);

}  // namespace torch_reduce
