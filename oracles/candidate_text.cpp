#include "oracles/candidate_text.h"

#include <fmt/format.h>

#include "graph/python/literal.h"
#include "support/installation.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

std::string keywords(const Graph& graph) {
  std::string text;
  std::vector<std::string> options;
  for (const auto& setting : graph.settings) {
    if (setting.scope == Setting::Scope::argument) {
      text += fmt::format(", {}={}", setting.name, setting.python);
    } else if (setting.scope == Setting::Scope::option) {
      options.push_back(python_string(setting.name) + ": " + setting.python);
    }
  }
  return options.empty() ? text : text + ", options={" + join(options, ", ") + "}";
}

std::string positions_of_weights(const Graph& graph) {
  const auto inputs = graph.inputs();
  std::vector<std::string> positions;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (graph.base_of(inputs[i]).role == Role::weight) positions.push_back(std::to_string(i));
  }
  return "[" + join(positions, ", ") + "]";
}

}  // namespace

std::string device_of(const Graph& graph) {
  for (const auto& [value, type] : graph.types) {
    if (type.device != "cpu") return type.device;
  }
  return "cpu";
}

CandidateText::CandidateText(const Graph& graph, const Target& target, const Store& store)
    : backend(Backend::named(target.backend)),
      text(target.reference_device.empty()
               ? to_python(graph, store)
               : to_python(moved_to(graph, device_of(graph)), store, Devices::variable)) {
  if (!target.reference_device.empty()) {
    reference_device = python_string(target.reference_device);
    subject_device = python_string(device_of(graph));
  }
  const auto refer_by = [&](const std::string& file, const std::string& expression) {
    const auto source = read_file(Installation::find().package / "references" / file);
    backend.helper += replace_all(source, "import torch\n", "") + "\n";
    reference = expression;
  };
  if (!target.reference_dtype.empty()) refer_by("float64.py", "in_float64(f)");
  if (!target.reference_python.empty()) {
    refer_by("other_python.py",
             "in_other_python(f, " + python_string(target.reference_python) + ")");
  }
  for (const auto& setting : graph.settings) {
    const bool runs_first =
        setting.scope == Setting::Scope::statement || setting.scope == Setting::Scope::environment;
    if (runs_first) statements += setting.python + "\n";
  }
  if (target.align_random && !backend.align_random.empty() && graph.is_random()) {
    statements += backend.align_random + "\n";
  }
  compiles_from_inputs = contains(backend.call, "{inputs}");
  compiled = fmt::format(fmt::runtime(backend.call), fmt::arg("options", keywords(graph)),
                         fmt::arg("weights", positions_of_weights(graph)),
                         fmt::arg("inputs", "make_inputs(" + subject_device + ")"));
  make_inputs =
      fmt::format("def make_inputs({}):\n{}", subject_device.empty() ? "" : "device",
                  indent(fmt::format("{}return [{}]", text.inputs, join(text.arguments, ", ")), 4));

  const auto code = text.function + text.inputs;
  const auto add_import = [&](const std::string& line) {
    if (!contains(text.imports, line)) imports += line;
  };
  if (contains(code, "math.")) add_import("import math\n");
  imports += "import torch\n";
  for (const std::string module : {"torch._dynamo", "torch._functorch", "torch._inductor"}) {
    if (contains(statements, module)) imports += "import " + module + ".config\n";
  }
  if (contains(code, "F.")) add_import("import torch.nn.functional as F\n");
  imports += text.imports;
}

}  // namespace torch_reduce
