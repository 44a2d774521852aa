#include "api/options.h"

#include <fmt/format.h>

#include "graph/input_spec.h"
#include "graph/python/literal.h"
#include "oracles/backend.h"
#include "support/error.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

void require(bool holds, const std::string& problem) {
  if (!holds) throw Error(problem);
}

fs::path existing_file(const fs::path& path, const std::string& role) {
  if (path.empty()) return path;
  require(fs::exists(path), fmt::format("the {} {} does not exist", role, path.string()));
  require(!fs::is_directory(path), fmt::format("the {} {} is a folder", role, path.string()));
  return fs::absolute(path).lexically_normal();
}

/// Text that is no JSON is a string, since shells take the quotes off `mode="max-autotune"`.
Json option_value(const std::string& key, const std::string& text) {
  auto value = Json::parse(text, nullptr, false);
  if (!value.is_discarded()) return value;
  if (text == "True" || text == "False") return text == "True";
  if (text == "None") return nullptr;
  require(!text.empty() && text.find_first_of("{[\"'") == std::string::npos,
          fmt::format("--compile-option {}: {} is not JSON. Keys and strings take double quotes, "
                      "and the whole may need single ones for the shell.",
                      key, text));
  return text;
}

void check_limits(const Options& options) {
  require(options.jobs >= 0, "--jobs must be at least 1");
  require(options.rtol.value_or(0) >= 0 && options.atol.value_or(0) >= 0,
          "--rtol and --atol must not be negative");
  require(options.timeout.value_or(1) > 0 && options.time_limit.value_or(1) > 0,
          "--timeout and --time-limit must be above 0 seconds");
  require(options.seed >= 0, "--seed must not be negative");
  const std::set<std::string> tools = {"", "memcheck", "initcheck", "racecheck"};
  require(tools.contains(options.sanitize), "--sanitize takes memcheck, initcheck or racecheck");
}

}  // namespace

bool is_program(const Options& options) {
  return !options.command.empty() || ending_of(options.source) == ".py";
}

Options checked(Options options) {
  require(!options.source.empty() || !options.command.empty(), "no model given");
  require(options.source.empty() || options.command.empty(),
          "give a source or a command, not both");
  require(options.max_calls >= 0, "--max-calls must be at least 1");
  require(options.max_calls == 0 || is_program(options) || fs::is_directory(options.source),
          "--max-calls is for a script or a command");
  if (!fs::is_directory(options.source)) options.source = existing_file(options.source, "model");
  options.inputs = existing_file(options.inputs, "inputs file");
  options.setup = existing_file(options.setup, "setup file");
  require(options.inputs.empty() || options.input_specs.empty(),
          "give --inputs or --input, not both");
  for (const auto& spec : options.input_specs) parse_input_spec(spec);
  const bool is_script = ending_of(options.source) == ".py";
  require(!is_program(options) || (options.inputs.empty() && options.input_specs.empty()),
          "a script makes its own inputs: leave out --inputs and --input");
  require(is_script || options.script_arguments.empty(), "only a script takes arguments after --");
  check_limits(options);
  settings_of(options);

  const auto backend = Backend::named(options.backend);
  if (const auto file = backend.companion; !file.empty()) {
    options.backend = existing_file(file, "backend file").string() +
                      (backend.function.empty() ? "" : ":" + backend.function);
  }
  require(backend.compiles || !options.reference_device.empty(),
          "--backend none compares two devices: give --reference-device too");
  std::set<fs::path> names = {"repro.py", "repro_backward.py", "torch.py"};
  for (const auto& file : companion_files(options)) {
    require(names.insert(file.filename()).second,
            fmt::format("{} cannot lie beside the reproducer under that name. Rename it.",
                        file.string()));
  }
  for (auto& python : options.pythons) {
    if (contains(python, "/")) python = existing_file(python, "interpreter");
  }
  return options;
}

Target target_of(const Options& options) {
  return {.backend = options.backend,
          .reference_device = options.reference_device,
          .gradients = options.grad,
          .rtol = options.rtol,
          .atol = options.atol};
}

std::vector<Setting> settings_of(const Options& options) {
  std::vector<Setting> settings;
  for (const auto& [key, text] : options.compile_options) {
    require(is_python_name(key),
            fmt::format("--compile-option: '{}' is not the name of an argument. "
                        "Inductor's own go into options={{...}}.",
                        key));
    const Json value = option_value(key, text);
    if (key != "options" || !value.is_object()) {
      settings.push_back({Setting::Scope::argument, key, python_from_json(to_text(value))});
      continue;
    }
    for (const auto& [name, entry] : value.items()) {
      settings.push_back({Setting::Scope::option, name, python_from_json(to_text(entry))});
    }
  }
  return settings;
}

Json as_config(const Options& options) {
  Json config = {{"source", options.source},     {"args", options.script_arguments},
                 {"inputs", options.inputs},     {"input", options.input_specs},
                 {"backend", options.backend},   {"compile_option", Json::array()},
                 {"device", options.device},     {"reference_device", options.reference_device},
                 {"grad", options.grad},         {"setup", options.setup},
                 {"python", options.pythons},    {"rtol", options.rtol},
                 {"atol", options.atol},         {"test", options.test},
                 {"sanitize", options.sanitize}, {"timeout", options.timeout},
                 {"seed", options.seed},         {"no_explain", !options.explain}};
  if (options.max_calls > 0) config["max_calls"] = options.max_calls;
  config["command"] = options.command;
  for (const auto& [key, text] : options.compile_options) {
    config["compile_option"].push_back(fmt::format("{}={}", key, text));
  }
  Json given = Json::object();
  for (const auto& [key, value] : config.items()) {
    const bool is_blank = value.is_string() ? value.get<std::string>().empty() : value.empty();
    if (!is_blank) given[key] = value;
  }
  return given;
}

std::vector<fs::path> companion_files(const Options& options) {
  std::set<fs::path> files = {options.setup, Backend::named(options.backend).companion};
  files.erase(fs::path());
  return {files.begin(), files.end()};
}

Json saved_options(const Options& options) {
  const bool has_file = !Backend::named(options.backend).companion.empty();
  return {{"backend", has_file ? fs::path(options.backend).filename().string() : options.backend},
          {"device", options.device},
          {"reference_device", options.reference_device},
          {"grad", options.grad},
          {"setup", options.setup.filename()},
          {"pythons", options.pythons},
          {"rtol", options.rtol},
          {"atol", options.atol},
          {"test", options.test},
          {"predicate", bool(options.predicate)},
          {"sanitize", options.sanitize},
          {"timeout", options.timeout},
          {"explain", options.explain}};
}

Options resumed_options(Options options, const Json& saved, const fs::path& folder) {
  require(saved.at("predicate") == false || options.predicate,
          "that run was judged by a predicate, so only the program that has it can resume it");
  saved.at("backend").get_to(options.backend);
  if (contains(options.backend, ".py")) options.backend = folder / options.backend;
  saved.at("device").get_to(options.device);
  saved.at("reference_device").get_to(options.reference_device);
  saved.at("grad").get_to(options.grad);
  const std::string setup = saved.at("setup");
  options.setup = setup.empty() ? fs::path() : folder / setup;
  if (options.pythons.empty()) saved.at("pythons").get_to(options.pythons);
  saved.at("rtol").get_to(options.rtol);
  saved.at("atol").get_to(options.atol);
  saved.at("test").get_to(options.test);
  if (options.sanitize.empty()) saved.at("sanitize").get_to(options.sanitize);
  if (!options.timeout) saved.at("timeout").get_to(options.timeout);
  options.explain = options.explain && saved.at("explain") == true;
  options.output = folder;
  return options;
}

}  // namespace torch_reduce
