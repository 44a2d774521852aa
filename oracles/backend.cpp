#include "oracles/backend.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "graph/python/literal.h"
#include "support/error.h"
#include "support/installation.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// What follows it in a file serves only its stages and its files.
constexpr std::string_view kEndOfHelper = "# A reproducer ends here.";

template <typename Field>
void read_key(const YAML::Node& map, const char* key, Field& field) {
  if (map[key]) field = map[key].as<Field>();
}

Backend::Stage read_stage(const YAML::Node& entry, const Backend& backend) {
  if (entry.IsScalar()) return {entry.Scalar(), entry.Scalar()};
  Backend::Stage stage{entry["name"].as<std::string>(),
                       backend.name + "@" + entry["function"].as<std::string>()};
  read_key(entry, "subsystems", stage.subsystems);
  if (const auto project = entry["project"]) {
    read_key(project, "name", stage.project);
    read_key(project, "issues", stage.issues);
  }
  return stage;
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
    for (const auto& entry : map["stages"]) {
      if (entry.IsMap() && entry["of"]) {
        std::ranges::copy(Backend::named(entry["of"].as<std::string>()).stages,
                          std::back_inserter(backend.stages));
      } else {
        backend.stages.push_back(read_stage(entry, backend));
      }
    }
    for (const auto& entry : map["beside"]) {
      if (backend.companion.empty()) backend.beside.push_back(file.parent_path() / entry.Scalar());
    }
    for (const auto& entry : map["ways_out"]) {
      auto& workaround = backend.workarounds.emplace_back();
      read_key(entry, "subsystem", workaround.subsystem);
      read_key(entry, "arguments", workaround.arguments);
      read_key(entry, "change", workaround.change);
      read_key(entry, "lines", workaround.lines);
      read_key(entry, "statement", workaround.statement);
      read_key(entry, "functions", workaround.functions);
      read_key(entry, "spellings", workaround.spellings);
    }
    if (map["warms_up"].as<bool>(false)) backend.warm_up = file;
    read_key(map, "only_values", backend.only_values);
    read_key(map, "without_gradients", backend.without_gradients);
    read_key(map, "accepts", backend.accepts);
    read_key(map, "files", backend.files);
    read_key(map, "has_cpp_reproducer", backend.has_cpp_reproducer);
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
  const size_t at = text.rfind('@');
  const bool names_part = at != std::string::npos && is_python_name(text.substr(at + 1));
  Backend backend = whole(names_part ? text.substr(0, at) : text);
  if (names_part) {
    backend.call = replace_all(backend.call, "compile_function", text.substr(at + 1));
  } else if (const size_t end = backend.helper.find(kEndOfHelper); end != std::string::npos) {
    backend.helper.resize(end);
  }
  if (!backend.beside.empty()) {
    backend.helper = fmt::format("from {} import {}\n\n", backend.beside.front().stem().string(),
                                 names_part ? text.substr(at + 1) : "compile_function");
  }
  return backend;
}

Backend Backend::whole(const std::string& text) {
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
  callee = replace_all(replace_all(callee, "{", "{{"), "}", "}}");
  if (!backend.call.empty()) {
    // The user's own file is not copied into a reproducer, which has only that way to its names.
    if (!backend.companion.empty() && !backend.uses_dynamo) {
      backend.call = replace_all(backend.call, "compile_function(", callee + "(");
    }
  } else {
    backend.call = backend.uses_dynamo ? "torch.compile(f, backend=" + callee + "{options})"
                                       : callee + "(f, {inputs}{options})";
  }
  return backend;
}

}  // namespace torch_reduce
