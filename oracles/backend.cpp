#include "oracles/backend.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include "graph/python/literal.h"
#include "support/error.h"
#include "support/installation.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

template <typename Field>
void read_key(const YAML::Node& map, const char* key, Field& field) {
  if (map[key]) field = map[key].as<Field>();
}

/// The description is the YAML that follows a line `---` in the file's docstring. Returns the code.
std::string describe(Backend& backend, const fs::path& file) {
  constexpr std::string_view kQuotes = R"(""")";
  auto source = read_file(file);
  if (!source.starts_with(kQuotes)) return source;
  const size_t end = source.find(kQuotes, kQuotes.size());
  const size_t start = std::min(source.find("\n---\n"), end);
  if (end == std::string::npos) return source;
  try {
    const auto map = YAML::Load(source.substr(start, end - start));
    read_key(map, "call", backend.call);
    read_key(map, "stages", backend.stages);
    read_key(map, "subsystems", backend.subsystems);
    read_key(map, "neighbours", backend.neighbours);
    read_key(map, "switches", backend.switches);
    read_key(map, "own_arguments", backend.own_arguments);
    read_key(map, "align_random", backend.align_random);
    read_key(map, "has_compiled", backend.has_compiled);
    read_key(map, "otherwise", backend.otherwise);
    read_key(map, "builds_kernels", backend.builds_kernels);
    read_key(map, "compiles", backend.compiles);
    for (const auto& entry : map["options"]) {
      auto& option = backend.options.emplace_back();
      option.name = option.subject = entry.first.Scalar();
      read_key(entry.second, "subject", option.subject);
      read_key(entry.second, "values", option.values);
      read_key(entry.second, "slow_values", option.slow_values);
      read_key(entry.second, "slow_ops", option.slow_ops);
    }
  } catch (const YAML::Exception& problem) {
    throw Error(fmt::format("the description after --- in {} is not valid: {}", file.string(),
                            problem.msg));
  }
  return source.substr(std::min(source.find_first_not_of("\"\n", end), source.size()));
}

}  // namespace

Backend Backend::named(const std::string& text) {
  Backend backend{.name = text};
  std::string callee;
  const size_t colon = text.rfind(".py:");
  if (text.ends_with(".py") || colon != std::string::npos) {
    backend.companion = text.ends_with(".py") ? text : text.substr(0, colon + 3);
    if (!text.ends_with(".py")) backend.function = text.substr(colon + 4);
    if (fs::is_regular_file(backend.companion)) describe(backend, backend.companion);
    callee = fmt::format(
        "runpy.run_path(str(here / {}))[{}]", python_string(backend.companion.filename().string()),
        python_string(backend.function.empty() ? "compile_function" : backend.function));
    backend.uses_dynamo = !backend.function.empty();
  } else {
    const auto shipped = Installation::find().package / "backends" / (text + ".py");
    if (is_python_name(text) && fs::exists(shipped)) {
      // Every reproducer has that import.
      backend.helper = replace_all(describe(backend, shipped), "import torch\n", "");
    }
    backend.uses_dynamo = backend.helper.empty() && backend.compiles;
    callee = backend.uses_dynamo ? python_string(text) : "compile_function";
  }
  if (backend.call.empty()) {
    callee = replace_all(replace_all(callee, "{", "{{"), "}", "}}");
    backend.call = backend.uses_dynamo ? "torch.compile(f, backend=" + callee + "{options})"
                                       : callee + "(f, {inputs}{options})";
  }
  return backend;
}

}  // namespace torch_reduce
