#include "report/reproducer.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/dead_code.h"
#include "graph/python/literal.h"
#include "oracles/candidate_text.h"
#include "oracles/signature.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr int kRunsWithDirtyMemory = 10;

std::string metadata_of(const std::string& output, const std::string& property) {
  if (property == "count") return "len(outputs)";
  if (property == "strides") {
    return fmt::format("[s for s, n in zip({0}.stride(), {0}.shape) if n > 1]", output);
  }
  if (property == "storage") {
    return fmt::format(
        "[{}.untyped_storage().data_ptr() == x.untyped_storage().data_ptr() for x in inputs]",
        output);
  }
  return output + "." + property;
}

/// An expression of `inputs`, `outputs` and `gradients` for what is wrong.
std::string observed(const Failing& failing, bool takes_gradients) {
  const auto& [program, symptom] = failing;
  if (!symptom.difference) return takes_gradients ? "gradients" : "outputs";
  const int position = symptom.difference->position;
  if (symptom.difference->section == Section::gradients) {
    return fmt::format("gradients[{}]", position);
  }
  if (symptom.difference->section == Section::inputs) {
    const TensorType& type = program.type(program.inputs().at(position));
    const bool is_part = type.storage_elements != type.elements();
    return fmt::format("inputs[{}]{}", position, is_part ? "._base" : "");
  }
  const auto output =
      program.outputs.size() == 1 ? "outputs" : fmt::format("outputs[{}]", position);
  return symptom.kind == Kind::metadata ? metadata_of(output, symptom.signature) : output;
}

std::string assertion(const Symptom& symptom, const Target& target) {
  if (symptom.kind == Kind::metadata) return "assert actual == expected";
  if (!symptom.difference && symptom.kind != Kind::custom) return "";
  std::string options;
  if (target.has_tolerance()) {
    options = fmt::format(", rtol={}, atol={}", target.rtol.value_or(0), target.atol.value_or(0));
  } else if (symptom.difference && symptom.difference->atol) {
    options = fmt::format(", rtol=0, atol={:.2g}", *symptom.difference->atol);
  }
  if (symptom.difference && symptom.difference->has_nan) options += ", equal_nan=True";
  if (!target.reference_device.empty()) options += ", check_device=False";
  return "torch.testing.assert_close(actual, expected" + options + ")";
}

std::string gradient_call(const Program& program) {
  std::vector<std::string> roots;
  std::vector<std::string> weights;
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    if (!program.type(program.outputs[i]).requires_grad) continue;
    roots.push_back(program.outputs.size() == 1 ? "outputs" : fmt::format("outputs[{}]", i));
    weights.push_back(fmt::format("torch.randn({0}.shape).to({0})", roots.back()));
  }
  if (roots.empty()) return "";
  return fmt::format("torch.autograd.grad([{}], leaves, [{}], materialize_grads=True)",
                     join(roots, ", "), join(weights, ", "));
}

bool changes_its_inputs(const Program& program) {
  std::set<int> storages;
  for (const auto& base : program.bases) storages.insert(program.type(base.id).storage);
  for (const ValueId input : program.inputs()) storages.insert(program.type(input).storage);
  return std::ranges::any_of(program.calls, [&](const Call& call) {
    return std::ranges::any_of(changed_by(call), [&](ValueId target) {
      return storages.contains(program.type(target).storage);
    });
  });
}

std::string printed_lines(const std::string& output, const std::string& type) {
  const size_t start = output.rfind(type + ":");
  return start == std::string::npos ? "" : output.substr(start + type.size() + 1);
}

}  // namespace

Reproducer write_reproducer(const Failing& failing, const Target& target,
                            const ReproducerStyle& style, const Site& site) {
  const auto& [program, symptom] = failing;
  const CandidateText candidate(program, target, site.store());
  const auto& saved = candidate.text.saved;
  const bool needs_gradients =
      target.gradients &&
      (!symptom.difference || symptom.difference->section == Section::gradients);
  const auto gradients = needs_gradients ? gradient_call(program) : "";
  const int runs = std::max(runs_to_show(symptom), style.dirties_memory ? kRunsWithDirtyMemory : 1);
  const auto wrong = observed(failing, !gradients.empty());
  const auto load = saved.empty()
                        ? ""
                        : fmt::format("saved = torch.load(here / {})\n", python_string(style.data));
  const bool runs_files = !style.setup.empty() || !candidate.backend.companion.empty();
  const bool is_short = wrong == "outputs" && runs == 1 && !changes_its_inputs(program) &&
                        !program.is_random() && !candidate.compiles_from_inputs &&
                        target.reference_device.empty();
  auto make_inputs = candidate.make_inputs;
  make_inputs.insert(make_inputs.find('\n') + 1, indent(load, 4));
  const auto check = assertion(symptom, target);
  const Json data = {
      {"imports", candidate.imports},
      {"runs_files", runs_files},
      {"needs_folder", runs_files || !saved.empty()},
      {"setup", style.setup.empty() ? "" : python_string(style.setup.filename().string())},
      {"statements", candidate.statements},
      {"helper", candidate.backend.helper},
      {"function", candidate.text.function},
      {"short", is_short},
      {"inputs", load + candidate.text.inputs},
      {"arguments", join(candidate.text.arguments, ", ")},
      {"make_inputs", make_inputs},
      {"compiled", candidate.compiled},
      {"reference_device", candidate.reference_device},
      {"subject_device", candidate.subject_device},
      {"seed", program.seed},
      {"random", program.is_random()},
      {"gradients", gradients},
      {"observed", wrong},
      {"runs", runs > 1 ? Json(runs) : Json()},
      {"dirty", style.dirties_memory},
      {"cuda", device_type(device_of(program)) == "cuda"},
      {"timeout", symptom.kind == Kind::hang ? fmt::format("{:g}", style.timeout) : ""},
      {"check", check}};
  return {site.installation().render("repro.py.mustache", data), saved};
}

bool shows_symptom(const Finished& run, const Failing& failing) {
  const Symptom& symptom = failing.symptom;
  if (!run.exit || run.exit->succeeded()) return false;
  if (symptom.kind == Kind::hang) return contains(run.output, "Timeout (");
  if (symptom.kind == Kind::crash) return symptom.signature == run.exit->name();
  if (symptom.kind != Kind::exception) {
    return contains(run.output, "\nactual") && contains(run.output, "AssertionError");
  }
  const size_t colon = symptom.message.find(": ");
  const auto printed = first_line(printed_lines(run.output, symptom.message.substr(0, colon)));
  // The symptom's message may go on with a later line of the exception.
  auto wanted = split(scrub(symptom.message.substr(colon + 2), failing.program), ' ');
  const auto found = scrub(printed, failing.program);
  wanted.resize(std::min(wanted.size(), split(found, ' ').size()));
  return contains(run.output, symptom.message.substr(0, colon)) &&
         (found.empty() || same_signature(join(wanted, " "), found));
}

}  // namespace torch_reduce
