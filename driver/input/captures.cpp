#include "driver/input/captures.h"

#include <algorithm>
#include <utility>

#include "minifier/editing/rewrite.h"
#include "oracles/scrub.h"

namespace torch_reduce {
namespace {

/// It showed only since a check makes the call many times, so the calls before may be its cause.
bool took_repeats(const Symptom& symptom) {
  return symptom.kind == Kind::nondeterministic || (ends_program(symptom.kind) && symptom.runs > 1);
}

std::optional<Graph> with_steps(Graph graph, const CapturedSteps& captured, Toolkit tools) {
  graph.steps = captured.steps;
  // Otherwise it is the change of sizes between the calls that makes them dynamic.
  if (!captured.has_marks) {
    std::erase_if(graph.settings,
                  [](const Setting& setting) { return setting.scope == Setting::Scope::marks; });
  }
  return validated(std::move(graph), tools.evaluator);
}

class CaptureSearch {
 public:
  CaptureSearch(const ProgramVerdict& program, GraphJudge& judge, Monitor& monitor)
      : fault_(program.run.fault.value()),
        is_doubtful_(program.is_doubtful),
        judge_(judge),
        monitor_(monitor) {}

  std::optional<GraphVerdict> among(const std::vector<CapturedCall>& captures) {
    auto alone = first_of(captures, [&](auto&, const Subject& subject) {
      auto part = with_fault_in_part(subject);
      return part ? part : with_fault(subject);
    });
    if (alone && !took_repeats(alone->failing.value().symptom)) return alone;
    if (fault_.symptom.kind != Kind::nondeterministic) {
      const auto after_steps = [&](const CapturedCall& call, const Subject& subject) {
        return with_fault_after_steps(call, subject, /*must_need_them=*/alone.has_value());
      };
      if (auto stepped = first_of(captures, after_steps)) return stepped;
    }
    if (alone) return alone;
    // A fault can need the spelling that the user wrote. Not every op has one.
    return first_of(captures, [&](auto&, Subject subject) {
      spell_readably(subject.graph);
      return judge_.tools().evaluator.typed(subject.graph) ? with_fault(subject) : std::nullopt;
    });
  }

  void add_reasons(const std::vector<std::string>& more) {
    std::ranges::copy_if(more, std::back_inserter(reasons_),
                         [&](auto& reason) { return std::ranges::count(reasons_, reason) == 0; });
  }
  [[nodiscard]] const std::vector<std::string>& reasons() const { return reasons_; }

 private:
  using Try = std::function<std::optional<GraphVerdict>(const CapturedCall&, const Subject&)>;

  std::optional<GraphVerdict> first_of(const std::vector<CapturedCall>& captures,
                                       const Try& attempt) {
    const bool gradients = fault_.place.in_backward || fault_.symptom.kind == Kind::gradient;
    for (const CapturedCall& call : captures) {
      try {
        const auto subject = judge_.subject_of(call, gradients);
        if (auto verdict = subject ? attempt(call, *subject) : std::nullopt) return verdict;
      } catch (const Error& problem) {
        if (problem.cause() == Cause::tool) {
          monitor_.log(std::string("A capture could not be checked: ") + problem.what());
        } else {
          add_reasons({problem.what()});
        }
      }
    }
    return std::nullopt;
  }

  std::optional<GraphVerdict> with_fault(const Subject& subject) {
    // Where one capture has lost the fault, the next is no longer likely to keep it.
    const auto expected =
        std::exchange(has_judged_, true) ? std::nullopt : likely_symptom(subject.graph);
    GraphVerdict verdict = judge_.judge(subject, GradMode::known, expected);
    if (!verdict.failing || is_doubtful_)
      return verdict.failing ? std::optional(verdict) : std::nullopt;
    // Steps are a guess, and a wrong one has exceptions of its own.
    const bool needs_words = subject.graph.steps.exist() && fault_.symptom.raised;
    const Symptom* same = verdict.outcome.find(
        fault_.symptom, needs_words ? Precision::by_ending : Precision::as_graph);
    if (same == nullptr) return std::nullopt;
    verdict.failing->symptom = *same;
    return verdict;
  }

  /// How the graph and its parts would show the program's fault, where that is clear.
  [[nodiscard]] std::optional<Symptom> likely_symptom(const Graph& graph) const {
    const Symptom& own = fault_.symptom;
    Symptom likely{.kind = own.kind, .raised = own.raised};
    if (likely.raised) likely.raised->words = scrub(likely.raised->text, graph);
    if (own.kind == Kind::value) likely.difference = Difference{};
    const bool can_show =
        own.raised || own.kind == Kind::value || (own.kind == Kind::gradient && own.aspect.empty());
    // A later call may be wrong for what went before it, and a part for quite another reason.
    if (is_doubtful_ || !can_show || fault_.place.call > 1) return std::nullopt;
    return likely;
  }

  /// It spares the compile of the whole.
  std::optional<GraphVerdict> with_fault_in_part(const Subject& subject) {
    const auto wanted = likely_symptom(subject.graph);
    const auto part = wanted ? judge_.part_with(subject, *wanted) : std::nullopt;
    auto verdict = part ? with_fault({*part, subject.target}) : std::nullopt;
    if (verdict) verdict->size = Extent::of(subject.graph);
    return verdict;
  }

  std::optional<GraphVerdict> with_fault_after_steps(const CapturedCall& call,
                                                     const Subject& subject, bool must_need_them) {
    for (const CapturedSteps& steps : call.steps) {
      const auto graph = with_steps(subject.graph, steps, judge_.tools());
      auto verdict = graph ? with_fault({*graph, subject.target}) : std::nullopt;
      // A race would show there too, by chance.
      if (verdict &&
          (!must_need_them || judge_.needs_its_steps(verdict->failing.value(), subject.target)))
        return verdict;
    }
    return std::nullopt;
  }

  const CallFault& fault_;
  bool is_doubtful_;  // Any fault of a capture will then do.
  GraphJudge& judge_;
  Monitor& monitor_;
  std::vector<std::string> reasons_;
  bool has_judged_ = false;
};

}  // namespace

CaptureFound find_capture(const ProgramVerdict& program, GraphJudge& judge, Monitor& monitor) {
  const Watched& run = program.run;
  CaptureSearch search(program, judge, monitor);
  search.add_reasons(run.reasons);
  // Only a rerun may make the call again, and only it outlasts a crash.
  const bool may_rerun = program.reruns && run.fault.value().symptom.kind != Kind::state;
  if (may_rerun && program.runs_at_once >= torch_reduce::search::kLeastJobsToSpare) {
    program.reruns->start_capture(run.fault.value().place);
  }
  auto verdict = search.among(run.captures);
  if (verdict && may_rerun) program.reruns->end_runs_ahead();
  if (!verdict && may_rerun) {
    const bool has_seen_graphs = program.is_by_program_check || !run.captures.empty();
    Watched rerun = program.reruns->capture(run.fault.value().place);
    std::erase_if(rerun.captures,
                  [&](const CapturedCall& call) { return has_seen_graphs && !call.is_whole_call; });
    for (const std::string& text : rerun.log) monitor.log(text);
    search.add_reasons(rerun.reasons);
    verdict = search.among(rerun.captures);
  }
  return {verdict, search.reasons()};
}

}  // namespace torch_reduce
