#include "api/triggers.h"

#include <fmt/format.h>

#include "api/options.h"
#include "minifier/explain/experiment.h"
#include "minifier/explain/explain.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

Condition compare_versions(const Findings& findings, const Options& options, Machine& machine,
                           Crew& crew) {
  std::vector<Trial> trials = {{"PyTorch " + findings.pytorch, Trial::Result::fails}};
  for (auto python = options.pythons.begin() + 1; python != options.pythons.end(); ++python) {
    ForkServer& server = machine.server(*python, "");
    const auto version = "PyTorch " + server.greeting(crew.stop()).version;
    CompilerOracle oracle(machine.site(), server, options.setup, crew.isolation());
    GraphChecker checker(oracle, machine.site().store(), 1, crew.stop());
    Experiment experiment(checker, crew.tools(), findings.target, findings.failing->symptom);
    trials.push_back(experiment.run({{version, findings.failing->program}})[0]);
  }
  auto text = "fails on " + in_words(changes_with(trials, Trial::Result::fails));
  for (const auto& [result, remark] : {std::pair{Trial::Result::passes, "is fine"},
                                       {Trial::Result::other_fault, "fails in another way"},
                                       {Trial::Result::invalid, "could not be checked"}}) {
    for (const auto& version : changes_with(trials, result)) {
      text += fmt::format("; {} {}", version, remark);
    }
  }
  return {"version", "the version", text, true, trials};
}

}  // namespace

void find_triggers(const Program* original, const Options& options, Machine& machine, Crew& crew,
                   GraphChecker& checker, Monitor& monitor, Findings& findings) {
  monitor.announce("explaining");
  ExplainRequest request{*findings.failing, original, "cpu", !has_own_oracle(options)};
  if (findings.device == "cpu") request.other_device = crew.has_cuda() ? "cuda" : "";
  explain(request, findings.target, checker, crew.tools(), findings.explanation);
  if (options.pythons.size() < 2 || has_own_oracle(options)) return;
  findings.explanation.conditions.push_back(compare_versions(findings, options, machine, crew));
  monitor.add_cost(std::ssize(options.pythons) - 1, {});
}

}  // namespace torch_reduce
