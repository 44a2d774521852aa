#include "tools/cli/commands.h"

#include <fmt/format.h>

#include <map>
#include <utility>

#include "support/error.h"
#include "support/json.h"
#include "support/text.h"
#include "tools/cli/batch_sources.h"
#include "tools/cli/console.h"

namespace torch_reduce::cli {
namespace {

using Words = std::vector<std::string>;

/// JSON may hold some control characters as they are.
std::string in_ascii(const std::string& json) {
  return Json::parse(json).dump(2, ' ', /*ensure_ascii=*/true) + "\n";
}

void take_source(const Words& words, Request& request) {
  if (words.size() > 1) {
    throw Error(
        fmt::format("expected one source, but got {}. For several models, use torch-reduce "
                    "batch; a script's own arguments go after --.",
                    in_words(words)));
  }
  if (!words.empty()) request.options.source = words[0];
  Options& options = request.options;
  if (options.source.empty() && !options.script_arguments.empty()) {
    options.command = std::exchange(options.script_arguments, {});
  }
  if (options.source.empty() && options.command.empty()) {
    throw Error("no model given. See torch-reduce --help.");
  }
  if (!request.ray.empty()) throw Error("--ray is for torch-reduce batch");
}

Result run_and_print(Result (*action)(const Options&), const Words& words, Request& request) {
  take_source(words, request);
  Result result;
  {
    Console console;
    request.options.on_progress = [&](const Progress& progress) { console.show(progress); };
    result = action(request.options);
  }
  fmt::print("{}", request.json ? in_ascii(result.json) : result.summary);
  return result;
}

int status_of(const Result& result, int with_fault, int without_fault) {
  if (result.status == "interrupted") return kInterrupted;
  if (result.verdict.empty()) return kCannotCheck;
  return result.found_fault() ? with_fault : without_fault;
}

int run_reduce(const Words& words, Request& request) {
  const Result result = run_and_print(reduce, words, request);
  return status_of(result, result.reproducer.empty() ? kCannotCheck : 0, kNothingToReduce);
}

int run_check(const Words& words, Request& request) {
  return status_of(run_and_print(check, words, request), kFoundFault, 0);
}

int run_explain(const Words& words, Request& request) {
  return status_of(run_and_print(explain, words, request), 0, kNothingToReduce);
}

int run_batch(const Words& words, Request& request) {
  if (words.empty()) throw Error("batch takes files, folders or a YAML list of models");
  BatchResult result;
  {
    Console console;
    result = reduce_all({.models = find_models(words, request),
                         .output = request.options.output,
                         .ray = request.ray,
                         .on_progress = [&](const Progress& progress) { console.show(progress); },
                         .stop = request.options.stop});
  }
  fmt::print("{}", request.json ? in_ascii(result.json) : summary(result, request.options.output));
  if (result.status == "interrupted") return kInterrupted;
  if (result.faults > 0) return 0;
  return result.errors > 0 ? kCannotCheck : kNothingToReduce;
}

int run_doctor(const Words& words, Request& request) {
  if (!words.empty()) throw Error("doctor takes no source; name an interpreter with --python");
  fmt::print("{}", printable(doctor(request.options.pythons)));
  return 0;
}

int run_report(const Words& words, Request& /*request*/) {
  if (words.size() != 1) throw Error("report takes the folder of one run");
  write_reports(words[0]);
  fmt::print("wrote {} and report.html\n",
             printable((std::filesystem::path(words[0]) / "report.md").string()));
  return 0;
}

}  // namespace

int run_command(Words words, Request request) {
  static const std::map<std::string, int (*)(const Words&, Request&)> commands = {
      {"check", run_check},
      {"explain", run_explain},
      {"report", run_report},
      {"batch", run_batch},
      {"doctor", run_doctor}};
  const auto command = words.empty() ? commands.end() : commands.find(words[0]);
  if (command == commands.end()) return run_reduce(words, request);
  words.erase(words.begin());
  return command->second(words, request);
}

}  // namespace torch_reduce::cli
