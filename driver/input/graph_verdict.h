#pragma once

#include "driver/graph_session.h"
#include "minifier/diagnosis.h"

namespace torch_reduce {

/// A graph, and what it is to be checked against.
struct Subject {
  Graph graph;
  Target target;
};

struct GraphVerdict : Diagnosis {
  Target target;
  Extent size;
  std::string device;
  bool is_part = false;  ///< The fault shows only in a part, behind the noise of the whole.
};

/// Gives the verdict on whole graphs, before any search.
class GraphJudge {
 public:
  /// With `reduces`, idle jobs begin the reduction that may follow.
  GraphJudge(const RunContext& context, GraphSession& session, bool reduces);

  /// `expected` is a guess at its symptom, for that.
  GraphVerdict judge(const Subject& subject, GradMode grad_mode = GradMode::known,
                     const std::optional<Symptom>& expected = {});
  /// For one whose noise is known to be loud. A part may spare the compile of the whole.
  GraphVerdict judge_behind_noise(const Subject& subject);
  /// A small part of a large graph that shows the symptom, if the first pass finds one.
  std::optional<Graph> part_with(const Subject& subject, const Symptom& symptom);
  /// Whether it fails each time with its steps, and not without.
  bool needs_its_steps(const Failing& failing, const Target& target);

  /// A capture, with the target to check it against; nothing if it has no ops. Throws Error.
  std::optional<Subject> subject_of(const CapturedCall& call, bool gradients);
  Subject subject_of(Graph model);
  Toolkit tools() { return session_.workers().tools(); }

 private:
  GraphChecker& begin(const Graph& graph);

  RunContext context_;
  GraphSession& session_;
  bool reduces_;
};

}  // namespace torch_reduce
