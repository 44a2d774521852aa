#pragma once

// What the phases of a run return. driver/run.cpp puts them together.

#include <array>
#include <map>

#include "minifier/explain/explanation.h"
#include "minifier/graph_form.h"
#include "minifier/rounding/rounding.h"
#include "oracles/source.h"
#include "oracles/watch.h"
#include "report/excerpt.h"
#include "report/release_history.h"
#include "report/workaround.h"

namespace torch_reduce {

/// Of result.json and index.json, which only ever gain fields.
constexpr int kFormat = 1;
/// In the output folder: our own errors, after which a run went on.
constexpr const char* kLogFile = "torch-reduce.log";

/// Written after the explanation. A user may have a file of such a name, so result.json lists ours.
inline constexpr std::array<const char*, 3> kExplainedFiles = {kKernelScript, kKernelData,
                                                               kRegressionTest};

enum class Status : uint8_t { running, finished, interrupted, time_limit };

struct Extent {
  int64_t ops = 0;
  int64_t elements = 0;
  static Extent of(const Graph& graph) { return {graph.op_count(), graph.input_elements()}; }
};

/// Of a difference that is only rounding.
struct Rounding {
  std::vector<RoundingRow> rows;
  std::optional<Remedy> remedy;  ///< With it, the whole graph is within the tolerance.
  Workarounds workarounds;       ///< The same as a workaround, and what did not help.
};

/// The verdict on what the user has given.
struct InitialCheck {
  std::string input;  ///< Its name, or the command.
  Target target;
  std::string device;
  std::string pytorch;
  Extent size;
  std::optional<Outcome> outcome;  ///< Nothing if the run was stopped before a verdict.
  std::optional<Failing> failing;  ///< A graph that keeps the fault.
  Compared compared;
  std::optional<Place> location;  ///< Of the fault in the user's own program.
  std::vector<std::string> notes;
  Rounding rounding;
};

/// repro.py, and what is known about it.
struct Reproducer {
  std::string text;
  Symptom symptom;
  std::optional<Graph> graph;  ///< Nothing for the source form.
  int64_t lines_before = 0;    ///< Of the user's own files; 0 unless the search began with those.
  Exposure exposure;
  std::vector<std::string> companions;  ///< The files that it needs beside it.
  /// Whether it has failed in a fresh process; nothing before that is tried.
  std::optional<bool> verified;

  std::map<std::string, std::string> libraries;  ///< Those that it needs, with their versions.
  std::string kernel;
  std::optional<bool> dynamo_says_same;
  std::string environment;
  std::string backward;  ///< The text of repro_backward.py.
  std::string sanitizer;
  std::string sanitizer_findings;
  std::vector<std::string> backend_files;
  std::string cpp;  ///< The text of repro.cpp, if it was built and has failed.
  std::vector<std::string> notes;

  /// repro.py, and then those that it needs beside it.
  [[nodiscard]] std::vector<fs::path> files_in(const fs::path& folder) const;
};

/// What the pipeline makes of a failing test case.
struct Reduction {
  std::string pytorch;
  std::optional<Outcome> gone;  ///< That of a resumed run whose test case no longer fails.
  std::optional<Reproducer> reproducer;
  Explanation explanation;
  std::vector<std::string> explained_files;  ///< Those of kExplainedFiles, or noise's page.
  std::vector<std::string> notes;
};

struct Cost {
  int64_t checks = 0;
  double seconds = 0;
  /// What it took to reach the final number of ops.
  int64_t checks_for_ops = 0;
  double seconds_for_ops = 0;
  double checking_seconds = 0;  ///< Summed over the checks.
  std::string shortage;         ///< A note on running out of memory.
};

struct Findings {
  Status status = Status::running;
  InitialCheck check;
  Reduction reduction;
  Workarounds workarounds;
  Releases releases;
  Cost cost;
  std::vector<std::string> log;
  /// From the run that is resumed. The user may have edited the file since.
  std::optional<Excerpt> earlier_excerpt;
};

/// The content of result.json; docs/formats.md describes it. The reports are made from it alone.
nlohmann::json to_result(const Findings& findings);
/// Those of an earlier result.json, if it was made with that PyTorch.
Workarounds workarounds_in(const nlohmann::json& result, const std::string& pytorch);

/// What a resumed run keeps: all but the outcome and the graph, and of the target only its backend.
TORCH_REDUCE_HAS_FIELDS(InitialCheck)

}  // namespace torch_reduce
