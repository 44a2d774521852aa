#pragma once

// The questions for python/torch_reduce/workarounds/service.py, as in oracles/source_messages.h.

#include "oracles/backend.h"
#include "oracles/source_messages.h"
#include "oracles/watch.h"
#include "report/workaround.h"

namespace torch_reduce {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Backend::Workaround, arguments, change, lines, statement,
                                   functions, spellings)

/// What a run has told of the call that is at fault, or that was.
struct Measures {
  std::optional<Place> place;  ///< Nothing if it did not get to a verdict there.
  std::optional<int64_t> ops;  ///< In Dynamo's graphs; nothing for another compiler.
  int64_t ops_of_last_graph = 0;
  bool stops_compiling = false;  ///< A later call of that function ran no graph.
  std::optional<double> compiled, eager;
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Measures, place, ops, ops_of_last_graph, stops_compiling, compiled,
                                 eager)
};

namespace question {

/// A candidate, as the reproducer with it.
struct Listed {
  Workaround workaround;
  Source source;
  std::string family;
  bool is_group = false;
  std::optional<size_t> group;
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Listed, workaround, source, family, is_group, group)
};

/// A candidate, as it applies to the user's own program or model.
struct Applied {
  std::string change, lines;
  Environment served;  ///< The patched files, by the real ones.
  std::string root;    ///< Where `patch -p1` must run.
  std::optional<std::string> file;
  std::optional<int> line;
  std::string op;  ///< For a model: the one that is changed, and the whole script.
  std::optional<Source> source;
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Applied, change, lines, served, root, file, line, op, source)
};

/// Watches a text. Its events go to a file, if one is named. The program check compares it with
/// `unpatched`, unless that is empty.
struct Run {
  std::string text, unpatched, events;
  std::optional<Place> timed;
  bool tells_passes = false;
  bool heeds_assertion = true;  ///< Otherwise a failure of its own check is no fault.
  TORCH_REDUCE_ANSWER(run, RunResult)
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Run, text, unpatched, events, timed, tells_passes, heeds_assertion)
};

struct Measure {
  std::string events;
  TORCH_REDUCE_ANSWER(measures, Measures)
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Measure, events)
};

struct AdoptCommand {
  std::string events;
  Place place;
  std::vector<std::string> homes;  ///< Its folder, and the paths that it names.
  std::vector<std::tuple<std::string, std::string, int>> suspects;  ///< Ops, files and lines.
  TORCH_REDUCE_ANSWER(adopt_command, std::nullptr_t)
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(AdoptCommand, events, place, homes, suspects)
};

struct AdoptModel {
  std::string events, text;
  TORCH_REDUCE_ANSWER(adopt_model, std::nullptr_t)
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(AdoptModel, events, text)
};

struct ListCandidates {
  std::string text, events, stage, device;
  std::string right_with;  ///< As the culprit has it.
  std::vector<Backend::Workaround> offers;
  TORCH_REDUCE_ANSWER(list_candidates, std::vector<Listed>)
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(ListCandidates, text, events, stage, device, right_with, offers)
};

/// They take the place of the listed candidates.
struct AdoptRemedies {
  std::vector<Remedy> remedies;
  TORCH_REDUCE_ANSWER(adopt_remedies, std::nullptr_t)
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(AdoptRemedies, remedies)
};

/// For a command in `folder`, it writes the new files and the patch `into` another.
struct Change {
  size_t candidate = 0;
  int variant = 0;
  std::string reason, folder, into;
  TORCH_REDUCE_ANSWER(change, std::optional<Applied>)
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Change, candidate, variant, reason, folder, into)
};

}  // namespace question
}  // namespace torch_reduce
