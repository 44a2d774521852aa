#include "driver/input/graph_verdict.h"

#include "driver/input/models.h"
#include "graph/serialise.h"
#include "oracles/backend.h"
#include "oracles/candidate_text.h"

namespace torch_reduce {
namespace {

GraphVerdict verdict_on(const Subject& subject, const Diagnosis& diagnosis) {
  const Graph& graph = subject.graph;
  return {diagnosis, subject.target, Extent::of(graph), device_of(graph),
          diagnosis.failing && diagnosis.failing->test_case.outputs != graph.outputs};
}

}  // namespace

// A user's own oracle must accept the original before it is shown anything else.
GraphJudge::GraphJudge(const RunContext& context, GraphSession& session, bool reduces)
    : context_(context), session_(session), reduces_(reduces && !has_own_oracle(context.options)) {}

GraphChecker& GraphJudge::begin(const Graph& graph) {
  GraphChecker& checker = session_.checker_for(graph);
  context_.monitor.set_size({graph.op_count(), graph.input_elements()});
  context_.monitor.announce("checking");
  return checker;
}

GraphVerdict GraphJudge::judge(const Subject& subject, GradMode grad_mode,
                               const std::optional<Symptom>& expected) {
  const auto on_likely = [&](const Failing& likely) {
    session_.anticipate(likely, subject.target, style_for(context_.options));
  };
  const auto head_start = reduces_ ? std::optional(HeadStart{on_likely, expected}) : std::nullopt;
  return verdict_on(subject, diagnose(subject.graph, grad_mode, subject.target,
                                      begin(subject.graph), tools(), head_start));
}

GraphVerdict GraphJudge::judge_behind_noise(const Subject& subject) {
  if (subject.graph.op_count() >= kLeastOpsForHeadStart) {
    const auto quick =
        diagnose_distinct_calls(subject.graph, subject.target, begin(subject.graph), tools());
    if (quick.failing) return verdict_on(subject, quick);
  }
  return judge(subject);
}

std::optional<Graph> GraphJudge::part_with(const Subject& subject, const Symptom& symptom) {
  const Graph& graph = subject.graph;
  if (!reduces_ || graph.op_count() < kLeastOpsForHeadStart) return std::nullopt;
  Failing part = GraphEngine(begin(graph), tools(), subject.target)
                     .reduce({graph, symptom}, all_passes().first(1));
  if (part.test_case.op_count() == graph.op_count()) return std::nullopt;
  return std::move(part.test_case);
}

bool GraphJudge::needs_its_steps(const Failing& failing, const Target& target) {
  const auto shows = [&](const Graph& graph) {
    return session_.checker().check(graph, target).find(failing.symptom) != nullptr;
  };
  Graph alone = failing.test_case;
  alone.steps = {.last_call = alone.steps.last_call};
  Graph again = failing.test_case;
  for (int repeat = 0; repeat < 2; ++repeat) {
    ++again.seed;
    if (!shows(again)) return false;
  }
  return !shows(alone);
}

Subject GraphJudge::subject_of(Graph model) {
  Subject subject{std::move(model), target_of(context_.options)};
  subject.target.reference_device = session_.workers().reference_device();
  return subject;
}

std::optional<Subject> GraphJudge::subject_of(const CapturedCall& call, bool gradients) {
  const Options& options = context_.options;
  // The program's own backend is under test, unless the user names another.
  const auto name = names_backend(options) ? options.backend : call.backend;
  if (name.empty()) return std::nullopt;
  const auto backend = Backend::named(name);
  auto capture = Json::parse(read_file(call.file)).get<Capture>();
  session_.workers().require_isolation_for(capture.graph,
                                           name == call.backend && !backend.companion.empty());
  Subject subject = subject_of(accept_capture(std::move(capture), options, session_.workers()));
  if (subject.graph.op_count() == 0) return std::nullopt;
  subject.target.backend = name;
  subject.target.gradients =
      gradients && !subject.graph.differentiable.empty() && !backend.only_values;
  return subject;
}

}  // namespace torch_reduce
