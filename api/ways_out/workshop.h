#pragma once

// The reducer's side of python/torch_reduce/ways_out/service.py.

#include "api/source_bench.h"
#include "minifier/ways_out/way_search.h"
#include "support/json.h"

namespace torch_reduce {

/// What a run has told of the call that is at fault, or that was.
struct Measures {
  std::optional<Place> place;  ///< Nothing if it did not get to a verdict there.
  std::optional<int64_t> ops;  ///< In Dynamo's graphs; nothing for another compiler.
  int64_t ops_of_last_graph = 0;
  bool stops_compiling = false;  ///< A later call of that function ran no graph.
  std::optional<double> compiled;
  std::optional<double> eager;
};

/// Runs Python texts in isolation, and edits them.
class Workshop {
 public:
  Workshop(const SourceContext& context, const Surroundings& surroundings);

  /// The text with a profile in `events`. A failure of its own assertion counts as `fault`.
  Outcome profile(const std::string& text, const Symptom& fault, const fs::path& events,
                  bool tells_steps);
  /// The edited text, against the plain code of `original`. It tells `events` of the call `timed`.
  [[nodiscard]] search::Check check_of(const Source& edited, const std::string& original,
                                       const Symptom& fault, const Json& watch = Json::object(),
                                       const fs::path& events = {});
  Measures measures(const fs::path& events);
  /// Throws Error.
  Json ask(const std::string& question, const Json& arguments);
  /// A new one, which lasts as long as this object.
  fs::path new_folder();

  search::Checker& checker() { return checker_; }

 private:
  std::stop_token stop_;
  TemporaryFolder scratch_;
  int folders_ = 0;
  SourceOracle oracle_;
  search::Checker checker_;  // Its threads use the oracle.
};

/// Empty if enough of the call is still compiled.
std::string flaw_in_compiling(const Measures& cured, const Measures& faulty);

}  // namespace torch_reduce
