#include "tools/cli/guard.h"

#include <fmt/format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <system_error>

#include "support/error.h"
#include "support/text.h"
#include "tools/cli/parsing.h"
#include "torch_reduce/torch_reduce.h"

namespace torch_reduce::cli {
namespace {

/// A failure of ours must not keep the job from starting.
void switch_on(const Guard& guard) try {
  const GuardedJob job = prepare_job(guard);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs.
  for (const auto& [name, value] : job.environment) setenv(name.c_str(), value.c_str(), 1);
  fmt::print(stderr, "torch-reduce: guarding this job, with logs in {}\n",
             printable(job.logs.string()));
} catch (const std::exception& problem) {
  fmt::print(stderr, "torch-reduce: this job runs UNGUARDED, since {} cannot be written: {}\n",
             printable(guard.output.string()), printable(problem.what()));
}

}  // namespace

int run_guard(std::vector<std::string> arguments, std::vector<std::string> command) {
  CLI::App app("Checks a sample of a real job's compiled graphs, and saves each fault.",
               "torch-reduce guard");
  app.footer("The job follows the options: torch-reduce guard -- python train.py");
  app.option_defaults()->always_capture_default();
  Guard guard;
  app.add_option("--overhead", guard.overhead, "The share of the job's time for checks")
      ->type_name("PERCENT")
      ->check(CLI::Range(0.0, 100.0));
  app.add_option("--on-fault", guard.on_fault, "With eager, that graph then runs uncompiled")
      ->check(CLI::IsMember({"warn", "raise", "eager"}));
  app.add_option("-o,--output", guard.output, "Where faults and logs go")->type_name("DIR");
  app.add_option("--max-disk", guard.max_disk, "The most that all saved faults may take")
      ->type_name("GB")
      ->check(CLI::Range(0.0, 1e6));
  if (!parse(app, std::move(arguments))) return 0;
  if (command.empty()) throw Error("guard takes a command: torch-reduce guard -- python train.py");

  switch_on(guard);
  // The Python that has started this program ignores them, which the job would inherit.
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_DFL);
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  execvp(words[0], words.data());
  throw std::system_error(errno, std::generic_category(), "cannot run " + command[0]);
}

}  // namespace torch_reduce::cli
