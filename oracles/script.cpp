#include "oracles/script.h"

#include <fmt/format.h>

#include "graph/python/literal.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

std::string keywords(const Program& program) {
  std::string text;
  std::vector<std::string> options;
  for (const auto& setting : program.settings) {
    if (setting.scope == Setting::Scope::argument) {
      text += fmt::format(", {}={}", setting.name, setting.python);
    } else if (setting.scope == Setting::Scope::option) {
      options.push_back(python_string(setting.name) + ": " + setting.python);
    }
  }
  return options.empty() ? text : text + ", options={" + join(options, ", ") + "}";
}

std::string from_file(const fs::path& file, const std::string& name) {
  return fmt::format("runpy.run_path(str(here / {}))[{}]", python_string(file.filename().string()),
                     python_string(name));
}

std::string compile_expression(const Backend& backend, const std::string& keywords,
                               const std::string& device) {
  const auto arguments = fmt::format("(f, make_inputs({}){})", device, keywords);
  switch (backend.route) {
    case Backend::Route::none:
      return "f";
    case Backend::Route::shipped:
      return "compile_function" + arguments;
    case Backend::Route::own_file:
      return from_file(backend.file, "compile_function") + arguments;
    case Backend::Route::torch_compile:
      break;
  }
  if (backend.name == "inductor") return "torch.compile(f" + keywords + ")";
  const auto chosen = backend.file.empty() ? python_string(backend.name)
                                           : from_file(backend.file, backend.function);
  return fmt::format("torch.compile(f, backend={}{})", chosen, keywords);
}

/// The file's code, without its one-line docstring and the import that every script has.
std::string helper_source(const fs::path& file) {
  const auto source = read_file(file);
  const auto code = source.substr(source.find_first_not_of('\n', source.find('\n')));
  return replace_all(code, "import torch\n", "");
}

}  // namespace

Backend Backend::parse(const std::string& text, const Installation& installation) {
  if (text == "none") return {Route::none, text};
  if (text.ends_with(".py")) return {Route::own_file, text, text};
  if (const size_t end = text.rfind(".py:"); end != std::string::npos) {
    return {Route::torch_compile, text, text.substr(0, end + 3), text.substr(end + 4)};
  }
  const auto shipped = installation.package / "backends" / (text + ".py");
  if (is_python_name(text) && fs::exists(shipped)) return {Route::shipped, text, shipped};
  return {Route::torch_compile, text};
}

std::string device_of(const Program& program) {
  for (const auto& [value, type] : program.types) {
    if (type.device != "cpu") return type.device;
  }
  return "cpu";
}

Script::Script(const Program& program, const Target& target, const Site& site)
    : text(to_python(program, site.store(),
                     target.reference_device.empty() ? Devices::as_they_are : Devices::variable)) {
  const auto backend = Backend::parse(target.backend, site.installation());
  if (!target.reference_device.empty()) {
    reference_device = python_string(target.reference_device);
    subject_device = python_string(device_of(program));
  }
  for (const auto& setting : program.settings) {
    const bool runs_first =
        setting.scope == Setting::Scope::statement || setting.scope == Setting::Scope::environment;
    if (runs_first) statements += setting.python + "\n";
  }
  if (target.align_random && backend.is_inductor() && program.is_random()) {
    statements += "torch._inductor.config.fallback_random = True\n";
  }
  if (backend.route == Backend::Route::shipped) helper = helper_source(backend.file);
  compiled = compile_expression(backend, keywords(program), subject_device);
  make_inputs =
      fmt::format("def make_inputs({}):\n{}", subject_device.empty() ? "" : "device",
                  indent(fmt::format("{}return [{}]", text.inputs, join(text.arguments, ", ")), 4));

  const auto code = text.function + text.inputs;
  if (contains(code, "math.")) imports += "import math\n";
  imports += "import torch\n";
  for (const std::string module : {"torch._dynamo", "torch._functorch", "torch._inductor"}) {
    if (contains(statements, module)) imports += "import " + module + ".config\n";
  }
  if (contains(code, "F.")) imports += "import torch.nn.functional as F\n";
}

}  // namespace torch_reduce
