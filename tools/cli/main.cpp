#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <map>

#include "support/error.h"
#include "support/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/guard.h"
#include "tools/cli/interrupts.h"
#include "tools/cli/parsing.h"
#include "tools/options/config.h"

namespace torch_reduce::cli {
namespace {

constexpr const char* kUsage = R"(Commands:
  torch-reduce SOURCE [options] [-o DIR]   check, reduce, explain, report
  torch-reduce check SOURCE [options]      the verdict alone
  torch-reduce [check] [options] -- CMD    the same for any command: python -m, pytest, torchrun
  torch-reduce explain SOURCE [options]    what triggers it, without reducing
  torch-reduce guard [options] -- CMD      sampled checks inside a real job
  torch-reduce report DIR                  write the reports again
  torch-reduce batch SOURCE... -o DIR      many models, grouped by fault
  torch-reduce doctor                      what this machine can test

Exit status: 0 reproducer written (check: no fault); 1 check found a fault; 2 bad usage or input,
or could not check; 3 nothing to reduce; 130 interrupted.)";

using Values = std::vector<std::string>;

CLI::Option* declare(CLI::App& app, const OptionSpec& spec) {
  const auto names = (spec.name == "output" ? "-o,--" : "--") + spec.name;
  if (spec.takes<bool>()) return app.add_flag(names)->description(spec.help);
  return app.add_option(names)
      ->description(spec.help)
      ->type_name(spec.placeholder)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

int run(Values arguments) {
  const auto dashes = std::ranges::find(arguments, "--");
  const Values script_arguments(dashes == arguments.end() ? dashes : dashes + 1, arguments.end());
  arguments.erase(dashes, arguments.end());
  if (!arguments.empty() && arguments[0] == "guard") {
    return run_guard({arguments.begin() + 1, arguments.end()}, script_arguments);
  }

  CLI::App app("Reduces a PyTorch model that a compiler gets wrong to a few lines.",
               "torch-reduce");
  app.footer(kUsage);
  app.set_version_flag("--version", "torch-reduce " + version());
  Values words;
  std::string config;
  app.add_option("SOURCE", words,
                 "A TorchScript file, a .pt2 archive, a Python script (script.py -- its args), a "
                 "notebook, or the folder of an earlier run or of a saved fault");
  app.add_option("--config", config, "Options from a file; the command line wins")
      ->type_name("FILE.yaml");
  std::vector<std::pair<const OptionSpec*, CLI::Option*>> flags;
  for (const auto& spec : option_table()) {
    if (!spec.help.empty()) flags.emplace_back(&spec, declare(app, spec));
  }
  const auto* json =
      app.add_flag("--json")->description("Print result.json in place of the summary");
  const auto* ray = app.add_option("--ray", "batch: run each model as a task of this Ray cluster")
                        ->type_name("ADDRESS")
                        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  if (!parse(app, std::move(arguments))) return 0;

  Request request;
  if (!config.empty()) apply_config(config, request);
  for (const auto& [spec, flag] : flags) {
    try {
      if (flag->count() == 0) continue;
      spec->set(request.options, !spec->takes<bool>()
                                     ? flag->results()
                                     : Values{flag->as<bool>() ? "true" : "false"});
    } catch (const Error& problem) {
      throw Error(fmt::format("--{}: {}", spec->name, problem.what()));
    }
  }
  if (json->count() > 0) request.json = json->as<bool>();
  if (ray->count() > 0) request.ray = ray->as<std::string>();
  if (!script_arguments.empty()) request.options.script_arguments = script_arguments;
  request.options.stop = watch_for_interrupts();
  return run_command(std::move(words), std::move(request));
}

}  // namespace
}  // namespace torch_reduce::cli

int main(int argc, char** argv) {
  try {
    return torch_reduce::cli::run({argv + 1, argv + argc});
  } catch (const std::exception& problem) {
    std::fprintf(stderr, "torch-reduce: %s\n", torch_reduce::printable(problem.what()).c_str());
    return torch_reduce::cli::kCannotCheck;
  }
}
