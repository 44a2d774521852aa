#include <fmt/format.h>

#include "graph/python/names.h"
#include "minifier/explain/factors.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// Something about the earlier calls, and the steps without it.
struct Circumstance {
  std::string subject;
  std::string when;
  Steps without;
};

std::string calls_in_words(const Step& step) {
  std::vector<std::string> details;
  // The numbers are the reproducer's, and the user's were others.
  if (!step.sizes.empty()) details.emplace_back("other sizes");
  if (step.runs_backward) details.emplace_back(step.times == 1 ? "its backward" : "their backward");
  const auto calls = step.times == 1 ? "an earlier call" : counted(step.times, "earlier call");
  return details.empty() ? calls : calls + " with " + in_words(details);
}

std::vector<Circumstance> circumstances_of(const Graph& graph) {
  const Steps& steps = graph.steps;
  const Names names = name_values(graph);
  std::vector<Circumstance> found;
  const auto add = [&](std::string subject, std::string when) -> Steps& {
    return found.emplace_back(Circumstance{std::move(subject), std::move(when), steps}).without;
  };
  for (ptrdiff_t i = 0; i < std::ssize(steps.earlier); ++i) {
    const Step& step = steps.earlier[i];
    const auto subject = fmt::format("call {} of the program", step.call);
    auto& earlier = add(subject, "it follows " + calls_in_words(step)).earlier;
    if (--earlier[i].times == 0) earlier.erase(earlier.begin() + i);
    if (step.is_kept) {
      add("the result of " + subject, "an earlier result is read afterwards").earlier[i].is_kept =
          false;
    }
  }
  for (const ValueId input : graph.inputs()) {
    const auto& name = names.at(input);
    if (steps.changed.contains(input)) {
      add("the change of " + name, name + " is changed between the calls").changed.erase(input);
    }
    if (steps.fed.contains(input) || steps.made.contains(input)) {
      Steps& without = add("the origin of " + name, name + " is an output of compiled code");
      without.fed.erase(input);
      without.made.erase(input);
      without.lasting.insert(input);
    }
  }
  if (steps.accumulates) add("accumulation", "gradients add up in .grad").accumulates = false;
  return found;
}

}  // namespace

std::vector<Condition> explain_steps(const Graph& graph, Experiment& experiment) {
  const auto circumstances = circumstances_of(graph);
  std::vector<Variation> variations;
  for (const auto& [subject, when, without] : circumstances) {
    Graph varied = graph;
    varied.steps = without;
    variations.push_back({"without " + subject, std::move(varied)});
  }
  const auto trials = experiment.run(variations);
  std::vector<Condition> conditions;
  for (size_t i = 0; i < trials.size(); ++i) {
    const auto& [subject, when, without] = circumstances[i];
    if (trials[i].result == Trial::Result::passes) {
      const auto text = fmt::format("{} matters: it fails only when {}", subject, when);
      conditions.push_back({"steps", subject, text, true, {trials[i]}, when, Rank::steps});
    } else if (trials[i].result == Trial::Result::fails) {
      conditions.push_back({"steps", subject, subject + " does not matter", false, {trials[i]}});
    }
  }
  return conditions;
}

}  // namespace torch_reduce
