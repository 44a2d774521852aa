#include "driver/cpp_reproducer.h"

#include <fmt/format.h>

#include <algorithm>

#include "report/reproducer.h"
#include "support/error.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr Seconds kLongestBuild{900};
constexpr int kRunsToOptimise = 2;
constexpr int kExitOfMissingCommand = 127;
// As repro.cpp.mustache has them.
constexpr int kExitOfDifference = 1;
constexpr int kExitOfException = 2;

/// The default `rtol` and `atol` of torch.testing.assert_close, which repro.py has.
Tolerance default_tolerance(const std::string& dtype) {
  static const std::map<std::string, Tolerance> of_floats = {
      {"float16", {1e-3, 1e-5}}, {"bfloat16", {1.6e-2, 1e-5}},  {"float32", {1.3e-6, 1e-5}},
      {"float64", {1e-7, 1e-7}}, {"complex64", {1.3e-6, 1e-5}}, {"complex128", {1e-7, 1e-7}}};
  return of_floats.contains(dtype) ? of_floats.at(dtype) : Tolerance{};
}

bool shows(const Finished& run, const Symptom& symptom) {
  if (!run.exit) return symptom.kind == Kind::hang;
  if (symptom.kind == Kind::crash) return run.exit->name() == symptom.exit;
  return symptom.kind != Kind::hang &&
         run.exit->status == (symptom.raised ? kExitOfException : kExitOfDifference);
}

}  // namespace

std::string cpp_reproducer(const Failing& failing, const Target& target,
                           const Installation& installation) {
  const auto& [graph, symptom] = failing;
  const auto has = [&](const char* name, const char* value) {
    return std::ranges::count(graph.settings, Setting{Setting::Scope::argument, name, value}) > 0;
  };
  const int position = symptom.difference ? symptom.difference->position : 0;
  const auto [rtol, atol] =
      tolerance_for(symptom, target)
          .value_or(default_tolerance(graph.type(graph.outputs.at(position)).dtype));
  return installation.render(
      "repro.cpp.mustache",
      {{"freeze", has("freeze", "True")},
       {"optimize", has("optimize", "True")},
       {"cpu_fuser", has("cpu_fuser", "True")},
       {"no_fuser", has("fuser", "False")},
       {"position", std::to_string(position)},
       {"element",
        graph.outputs.size() == 1 ? "" : fmt::format(".toTuple()->elements()[{}]", position)},
       {"runs", std::to_string(kRunsToOptimise + runs_to_show(symptom))},
       {"seed", std::to_string(graph.seed)},
       {"compares", !ends_program(symptom.kind)},
       {"rtol", fmt::to_string(rtol)},
       {"atol", fmt::to_string(atol)}});
}

void require_failure_in_cpp(const std::string& text, const Symptom& symptom, const fs::path& folder,
                            Seconds timeout, WorkerSet& workers) {
  const fs::path& scratch = workers.workspace().scratch();
  const TemporaryFolder own(scratch);
  write_file(own.path() / kCppReproducer, text);
  fs::copy_file(folder / "CMakeLists.txt", own.path() / "CMakeLists.txt");
  const Command build{.arguments = {"/bin/sh", "-c", "cmake -B build && cmake --build build"},
                      .folder = own.path()};
  if (const Finished built = run_command(build, scratch, kLongestBuild, workers.stop());
      !built.succeeded()) {
    if (built.exit && built.exit->status == kExitOfMissingCommand) throw Error("it needs CMake");
    throw Error("CMake does not build it: " + built.output, Cause::tool);
  }
  const Command program{.arguments = {own.path() / "build/repro"}, .folder = folder};
  const Command isolated = workers.isolation().applied_to(program, own.path());
  if (!shows(run_command(isolated, scratch, timeout, workers.stop()), symptom)) {
    throw Error("it builds, but does not show the fault");
  }
}

}  // namespace torch_reduce
