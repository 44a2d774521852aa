#include "api/ways_out/patient.h"

#include <fmt/format.h>

namespace torch_reduce {

WayOut way_of(const Idea& idea, const Json& change, WayOut::Proof proof) {
  return {.change = change.at("change"),
          .kind = idea.way.kind,
          .lines = change.at("lines"),
          .file = change.value("file", Json()).get<std::optional<std::string>>(),
          .line = change.value("line", Json()).get<std::optional<int>>(),
          .proven_on = proof};
}

std::string reason_for_change(const Findings& findings) {
  static const std::map<Kind, std::string> effects = {
      {Kind::crash, "crashes"},
      {Kind::hang, "hangs"},
      {Kind::exception, "raises"},
      {Kind::nondeterministic, "differs from run to run"},
      {Kind::mutation, "leaves a wrong value in a tensor"},
      {Kind::gradient, "gives a wrong gradient"},
      {Kind::state, "leaves a Python object wrong"}};
  const auto effect = effects.find(fault_of(findings).kind);
  return fmt::format("Workaround: without this, code compiled by PyTorch {} {}.",
                     findings.pytorch.substr(0, findings.pytorch.find('+')),
                     effect == effects.end() ? "gives a wrong result" : effect->second);
}

const Symptom& fault_of(const Findings& findings) {
  return findings.failing ? findings.failing->symptom : findings.outcome.symptoms.at(0);
}

}  // namespace torch_reduce
