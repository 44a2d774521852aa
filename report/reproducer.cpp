#include "report/reproducer.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/dead_code.h"
#include "graph/python/literal.h"
#include "graph/tensor_data.h"
#include "oracles/candidate_text.h"
#include "report/run_folder.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr int kRunsWithDirtyMemory = 10;

std::string metadata_of(const std::string& output, const std::string& property,
                        const std::vector<std::string>& inputs) {
  if (property == "count") return "len(outputs)";
  if (property == "strides") {
    return fmt::format("[s for s, n in zip({0}.stride(), {0}.shape) if n > 1]", output);
  }
  if (property == "storage") {
    return fmt::format(
        "[{}.untyped_storage().data_ptr() == t.untyped_storage().data_ptr() for t in [{}]]", output,
        join(inputs, ", "));
  }
  return output + "." + property;
}

struct Backward {
  std::string roots;
  std::string weights;
  std::vector<std::string> leaves;
};

/// Nothing if no output requires grad.
std::optional<Backward> backward_of(const Graph& graph, const std::vector<std::string>& inputs) {
  std::vector<std::string> roots;
  std::vector<std::string> weights;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    if (!graph.type(graph.outputs[i]).requires_grad) continue;
    roots.push_back(graph.outputs.size() == 1 ? "outputs" : fmt::format("outputs[{}]", i));
    weights.push_back(fmt::format("torch.randn({0}.shape).to({0})", roots.back()));
  }
  if (roots.empty()) return std::nullopt;
  Backward backward{join(roots, ", "), join(weights, ", ")};
  const auto values = graph.inputs();
  for (size_t i = 0; i < values.size(); ++i) {
    if (graph.type(values[i]).requires_grad) backward.leaves.push_back(inputs[i]);
  }
  return backward;
}

std::string gradient_statements(const Failing& failing, const Backward& backward) {
  const auto& [graph, symptom] = failing;
  const auto& [roots, weights, leaves] = backward;
  const auto seed = fmt::format("torch.manual_seed({})\n", graph.seed);
  const auto& difference = symptom.difference;
  if (!graph.steps.accumulates) {
    return seed +
           fmt::format("return torch.autograd.grad([{}], [{}], [{}], materialize_grads=True){}",
                       roots, join(leaves, ", "), weights,
                       difference ? fmt::format("[{}]", difference->position) : "");
  }
  return seed + fmt::format("torch.autograd.backward([{}], [{}])\nreturn {}.grad", roots, weights,
                            difference ? leaves.at(difference->position) : join(leaves, ".grad, "));
}

/// Statements that make the call and return what is wrong; empty if that is its whole result.
std::string observation(const Failing& failing, const Target& target, const std::string& call,
                        const std::vector<std::string>& inputs) {
  const auto& [graph, symptom] = failing;
  const auto& difference = symptom.difference;
  const auto assignment = "outputs = " + call + "\n";
  if (target.gradients && (!difference || difference->section == Section::gradients)) {
    if (const auto backward = backward_of(graph, inputs)) {
      return assignment + gradient_statements(failing, *backward);
    }
  }
  if (!difference) return "";
  const int position = difference->position;
  if (difference->section == Section::inputs) {
    const TensorType& type = graph.type(graph.inputs().at(position));
    const bool is_part = type.storage_elements != type.elements();
    return fmt::format("{}\nreturn {}{}", call, inputs.at(position), is_part ? "._base" : "");
  }
  const auto index = graph.outputs.size() == 1 ? "" : fmt::format("[{}]", position);
  if (symptom.kind == Kind::metadata) {
    return assignment + "return " + metadata_of("outputs" + index, symptom.aspect, inputs);
  }
  return index.empty() ? "" : "return " + call + index;
}

std::string assertion(const Symptom& symptom, const Target& target) {
  if (symptom.kind == Kind::metadata) return "assert actual == expected";
  if (!symptom.difference && symptom.kind != Kind::custom) return "";
  std::string options;
  if (const auto tolerance = tolerance_for(symptom, target)) {
    options = fmt::format(", rtol={}, atol={}", tolerance->rtol, tolerance->atol);
  }
  if (symptom.difference && symptom.difference->has_nan) options += ", equal_nan=True";
  if (!target.reference_device.empty()) options += ", check_device=False";
  if (!target.reference_dtype.empty()) options += ", check_dtype=False";
  return "torch.testing.assert_close(actual, expected" + options + ")";
}

bool changes_its_inputs(const Graph& graph) {
  if (graph.steps.accumulates || !graph.steps.changed.empty()) return true;
  std::set<int> storages;
  for (const auto& base : graph.bases) storages.insert(graph.type(base.id).storage);
  for (const ValueId input : graph.inputs()) storages.insert(graph.type(input).storage);
  return std::ranges::any_of(graph.calls, [&](const Call& call) {
    return std::ranges::any_of(changed_by(call), [&](ValueId target) {
      return storages.contains(graph.type(target).storage);
    });
  });
}

std::string loading_statement(const std::vector<Base>& saved, const ReproducerStyle& style) {
  if (saved.empty()) return "";
  if (!style.reads_saved_run) {
    return fmt::format("saved = torch.load(here / {})\n", python_string(style.data));
  }
  std::string items;
  for (const Base& base : saved) {
    items += fmt::format("torch.from_file(str(here / {}), size={}, dtype=torch.{}).view([{}]),\n",
                         python_string(RunFolder::tensor_file(base.fill.file).string()),
                         element_count(base.sizes), base.dtype, fmt::join(base.sizes, ", "));
  }
  return "saved = [\n" + indent(items, 4) + "]\n";
}

}  // namespace

std::optional<Tolerance> tolerance_for(const Symptom& symptom, const Target& target) {
  if (target.has_tolerance()) return Tolerance{target.rtol.value_or(0), target.atol.value_or(0)};
  if (!symptom.difference || !symptom.difference->atol) return std::nullopt;
  return Tolerance{.atol = with_digits(*symptom.difference->atol, 2)};
}

ReproducerText write_reproducer(const Failing& failing, const Target& target,
                                const ReproducerStyle& style, const Workspace& workspace) {
  const auto& [graph, symptom] = failing;
  const CandidateText candidate(graph, target, workspace.store());
  const auto& saved = candidate.text.saved;
  const auto& inputs = candidate.text.arguments;
  const auto call_of = [&](const std::string& function) {
    if (!graph.steps.exist()) return fmt::format("{}({})", function, join(inputs, ", "));
    return fmt::format("steps({}, {})", function, join(inputs, ", "));
  };
  const int runs = std::max(runs_to_show(symptom), style.dirties_memory ? kRunsWithDirtyMemory : 1);
  const auto observed = observation(failing, target, call_of("function"), inputs);
  const auto load = loading_statement(saved, style);
  const bool runs_files = !style.setup.empty() || !candidate.backend.companion.empty();
  const bool is_short = observed.empty() && runs == 1 && !changes_its_inputs(graph) &&
                        !graph.is_random() && !candidate.compiles_from_inputs &&
                        target.reference_device.empty();
  auto make_inputs = candidate.make_inputs;
  make_inputs.insert(make_inputs.find('\n') + 1, indent(load, 4));
  std::string run = candidate.compiles_from_inputs
                        ? fmt::format("[{}] = make_inputs({})\n", join(inputs, ", "),
                                      candidate.subject_device.empty() ? "" : "device")
                        : load + candidate.text.inputs;
  if (graph.is_random()) run += fmt::format("torch.manual_seed({})\n", graph.seed);
  run += observed.empty() ? "return " + call_of("function") : observed;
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
      {"plain_call", call_of(candidate.reference)},
      {"reference", candidate.reference},
      {"compiled_call", call_of(candidate.compiled)},
      {"make_inputs", candidate.compiles_from_inputs ? make_inputs : ""},
      {"run", indent(run, 4)},
      {"compiled", candidate.compiled},
      {"reference_device", candidate.reference_device},
      {"subject_device", candidate.subject_device},
      {"runs", runs > 1 ? Json(runs) : Json()},
      {"dirty", style.dirties_memory},
      {"cuda", device_type(device_of(graph)) == "cuda"},
      {"timeout", symptom.kind == Kind::hang ? fmt::format("{:g}", style.timeout) : ""},
      {"check", check}};
  return {workspace.installation().render("repro.py.mustache", data),
          style.reads_saved_run ? std::vector<Base>{} : saved};
}

}  // namespace torch_reduce
