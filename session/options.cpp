#include "session/options.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "graph/input_spec.h"
#include "graph/python/literal.h"
#include "oracles/backend.h"
#include "session/option_table.h"
#include "support/error.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr const char* kFaultFile = "fault.json";
constexpr double kDefaultTimeout = 600;
constexpr double kMostSlowdownOfRerun = 10;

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
  const std::set<std::string> formats = {"", "pt", "pt2"};
  require(formats.contains(options.candidate_format), "--candidate-format takes pt or pt2");
  const std::set<std::string> tools = {"", "memcheck", "initcheck", "racecheck"};
  require(tools.contains(options.sanitize), "--sanitize takes memcheck, initcheck or racecheck");
}

void check_versions(const Options& options) {
  const std::string& range = options.versions;
  if (range.empty()) return;
  const auto is_release = [](const std::string& text) {
    const auto parts = split(text, '.');
    return parts.size() <= 3 && !text.ends_with('.') && std::ranges::all_of(parts, [](auto& part) {
             return !part.empty() && part.find_first_not_of("0123456789") == std::string::npos;
           });
  };
  const size_t dots = range.find("..");
  require(dots != std::string::npos && is_release(range.substr(0, dots)) &&
              is_release(range.substr(dots + 2)),
          fmt::format("--versions takes a range such as 2.8..2.14, or 2.8.. for all from 2.8 on, "
                      "not '{}'",
                      range));
  require(!has_own_oracle(options),
          "--versions runs repro.py on each release, and that does not hold your own test");
}

void check_against(const Backend& backend, const Options& options) {
  require(!options.grad || !backend.only_values,
          fmt::format("--grad: --backend {} computes no gradients", backend.name));
  for (const auto& [key, text] : options.compile_options) {
    require(!options.grad || std::ranges::count(backend.without_gradients, key) == 0 ||
                option_value(key, text) == false,
            fmt::format("--grad: --backend {} computes no gradients with {}", backend.name, key));
  }
  if (backend.accepts.empty()) return;
  const auto keys = std::views::keys(backend.accepts);
  const std::vector<std::string> names(keys.begin(), keys.end());
  for (const auto& [key, text] : options.compile_options) {
    require(backend.accepts.contains(key), fmt::format("--compile-option: {} takes {}, not '{}'",
                                                       backend.name, join(names, ", "), key));
    const auto& values = backend.accepts.at(key);
    const Json value = option_value(key, text);
    require(
        values.empty() || std::ranges::count(values, value.is_string() ? value.get<std::string>()
                                                                       : value.dump()) > 0,
        fmt::format("--compile-option {} takes {}, not {}", key, join(values, ", "), text));
  }
}

/// It implies its backend, and goes with the graph as an argument of that.
void settle_libtorch(Options& options) {
  fs::path& folder = options.libtorch;
  if (folder.empty()) return;
  require(!names_backend(options) || options.backend == "libtorch",
          "--libtorch is for --backend libtorch, not " + options.backend);
  require(fs::exists(folder / "lib/libtorch_cpu.so") && fs::exists(folder / "include/torch"),
          fmt::format("--libtorch takes the folder with lib/libtorch_cpu.so and include/torch, "
                      "which {} is not",
                      folder.string()));
  folder = fs::canonical(folder);
  options.backend = "libtorch";
  options.compile_options["libtorch"] = to_text(folder);
}

bool has_other_reference(const Options& options) {
  return !(options.reference_device + options.reference_dtype + options.reference_python).empty();
}

/// Another dtype or release implies that nothing is compiled.
void settle_reference(Options& options) {
  std::string& python = options.reference_python;
  if (options.reference_dtype.empty() && python.empty()) return;
  require(options.reference_device.empty() && (options.reference_dtype.empty() || python.empty()),
          "give only one of --reference-device, --reference-dtype and --reference-python");
  require(!python.empty() || options.reference_dtype == "float64",
          "--reference-dtype takes float64, not " + options.reference_dtype);
  require(
      !names_backend(options) || options.backend == "none",
      "--reference-dtype and --reference-python are for --backend none, not " + options.backend);
  require(!options.grad,
          "--grad does not go with that reference. Give a script, whose backward ops are checked.");
  if (contains(python, "/")) python = existing_file(python, "interpreter");
  options.backend = "none";
}

std::string key_of(const OptionSpec& spec) {
  return replace_all(spec.name, "-", "_");
}

bool is_users_file(const OptionSpec& spec, const Json& value) {
  return spec.scope == OptionSpec::Scope::verdict && value.is_string() && spec.names_file(value);
}

Json saved_value(const OptionSpec& spec, const Options& options) {
  const Json value = spec.get(options);
  return is_users_file(spec, value) ? Json(fs::path(value.get<std::string>()).filename()) : value;
}

void set_value(const OptionSpec& spec, Options& options, const Json& value) {
  if (value.empty() || value == Json("")) return;
  if (value.is_array()) return spec.set(options, value);
  spec.set(options, {value.is_string() ? value.get<std::string>() : value.dump()});
}

}  // namespace

bool has_own_oracle(const Options& options) {
  return options.predicate || !options.test.empty();
}

std::string python_of(const Options& options, const Installation& installation) {
  return options.pythons.empty() ? installation.python : options.pythons.front();
}

bool wants_workarounds(const Options& options) {
  return options.explain && options.workaround && !has_own_oracle(options);
}

bool names_backend(const Options& options) {
  return options.named.contains("backend") || options.backend != Options{}.backend;
}

bool is_program(const Options& options) {
  return !options.command.empty() || ending_of(options.source) == ".py" ||
         is_notebook(options.source);
}

bool checks_ops(const Options& options) {
  return is_program(options) && !has_own_oracle(options) &&
         !Backend::named(options.backend).compiles;
}

bool is_notebook(const fs::path& source) {
  return ending_of(source) == ".ipynb";
}

bool is_saved_fault(const fs::path& source) {
  return source.filename() == kFaultFile || (!source.empty() && fs::exists(source / kFaultFile));
}

Options checked(Options options) {
  if (fs::is_directory(options.source) && is_saved_fault(options.source))
    options.source /= kFaultFile;
  require(!options.source.empty() || !options.command.empty(), "no model given");
  require(options.source.empty() || options.command.empty(),
          "give a source or a command, not both");
  require(options.max_calls >= 0, "--max-calls must be at least 1");
  require(options.max_calls == 0 || is_program(options),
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
  require(
      !is_saved_fault(options.source) || (options.inputs.empty() && options.input_specs.empty()),
      "a saved fault has its own inputs: leave out --inputs and --input");
  require(is_script || options.script_arguments.empty(), "only a script takes arguments after --");
  options.reference = existing_file(options.reference, "exported program");
  require(options.reference.empty() || is_program(options) || ending_of(options.source) == ".pt2",
          "--reference is for an AOTInductor package, or for a program that loads one");
  require(
      options.reference.empty() || is_program(options) || !names_backend(options) ||
          options.backend == "aoti" || options.backend == "libtorch",
      "a package runs from Python, or with --backend libtorch, but not with " + options.backend);
  require(options.reference.empty() || !has_own_oracle(options),
          "--reference gives the verdict on a package, so leave out your own test");
  settle_libtorch(options);
  settle_reference(options);
  check_limits(options);
  check_versions(options);
  settings_of(options);

  const auto backend = Backend::named(options.backend);
  if (const auto file = backend.companion; !file.empty()) {
    options.backend = existing_file(file, "backend file").string() +
                      (backend.function.empty() ? "" : ":" + backend.function);
  }
  require(backend.compiles || has_other_reference(options),
          "--backend none needs something to compare with: give --reference-device, "
          "--reference-dtype float64 or --reference-python");
  check_against(backend, options);
  std::set<fs::path> names = {"repro.py", "repro_backward.py", "torch.py"};
  for (const auto& file : companion_files(options.setup, options.backend)) {
    require(names.insert(file.filename()).second,
            fmt::format("{} cannot lie beside the reproducer under that name. Rename it.",
                        file.string()));
  }
  for (auto& python : options.pythons) {
    if (contains(python, "/")) python = existing_file(python, "interpreter");
  }
  return options;
}

Seconds timeout_of(const Options& options) {
  return Seconds(options.timeout.value_or(kDefaultTimeout));
}

Limits limits_of_reruns(const Options& options, Seconds first_run) {
  return {timeout_of(options), Seconds(kDefaultTimeout) + (kMostSlowdownOfRerun * first_run)};
}

Target target_of(const Options& options) {
  return {.backend = options.backend,
          .reference_device = options.reference_device,
          .reference_dtype = options.reference_dtype,
          .reference_python = options.reference_python,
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

Json as_config(const Options& options, bool all) {
  Json config = Json::object();
  for (const auto& spec : option_table()) {
    const Json value = spec.get(options);
    if (!value.is_null() && (all || spec.scope != OptionSpec::Scope::call))
      config[key_of(spec)] = value;
  }
  return config;
}

std::vector<fs::path> companion_files(const fs::path& setup, const std::string& backend) {
  const auto described = Backend::named(backend);
  std::set<fs::path> files = {setup, described.companion};
  files.insert(described.beside.begin(), described.beside.end());
  files.erase(fs::path());
  return {files.begin(), files.end()};
}

Json saved_options(Options options, const Target& target, const std::string& device) {
  options.backend = target.backend;
  options.reference_device = target.reference_device;
  options.grad = target.gradients;
  options.device = device;
  Json saved = {{"predicate", bool(options.predicate)}};
  for (const auto& spec : option_table()) {
    const bool is_kept = spec.scope == OptionSpec::Scope::source
                             ? !spec.takes<fs::path>()
                             : spec.scope != OptionSpec::Scope::call;
    if (is_kept) saved[key_of(spec)] = saved_value(spec, options);
  }
  return saved;
}

Options resumed_options(const Options& given, Json saved, const fs::path& folder) {
  using enum OptionSpec::Scope;
  require(
      saved.at("predicate") == bool(given.predicate),
      given.predicate
          ? "that run was not judged by a predicate, so it cannot resume with one"
          : "that run was judged by a predicate, so only the program that has it can resume it");

  Options options{.source = folder,
                  .predicate = given.predicate,
                  .workers = given.workers,
                  .on_progress = given.on_progress,
                  .stop = given.stop};
  for (const auto& spec : option_table()) {
    if (spec.name == "source") continue;
    Json earlier = saved[key_of(spec)];
    const Json value = spec.get(given);
    if (!value.is_null() && (given.named.contains(spec.name) || value != spec.get({}))) {
      require(spec.scope == call || spec.scope == report || saved_value(spec, given) == earlier,
              fmt::format("{} cannot be changed when a run resumes. Leave it out, or start again "
                          "from the model.",
                          spec.help.empty() ? "'" + spec.name + "'" : "--" + spec.name));
      earlier = value;
    } else if (is_users_file(spec, earlier) && earlier != Json("")) {
      earlier = folder / earlier.get<std::string>();
    }
    if (spec.scope != source) set_value(spec, options, earlier);
  }
  std::error_code missing;
  require(!options.named.contains("output") || fs::equivalent(options.output, folder, missing),
          "a run resumes in its own folder: leave out -o, or copy the folder first");
  return options;
}

}  // namespace torch_reduce
