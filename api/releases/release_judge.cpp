#include "api/releases/release_judge.h"

#include <cstdlib>

#include "minifier/releases/ending.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

// A fault that comes and goes can pass once by luck, although its reproducer repeats the call.
constexpr int kRunsOfUnsteadyFault = 3;

int runs_for(const Symptom& symptom) {
  const bool is_steady = symptom.kind != Kind::crash && symptom.kind != Kind::nondeterministic &&
                         symptom.failing_runs == symptom.runs;
  return is_steady ? 1 : kRunsOfUnsteadyFault;
}

std::string in_front_of_path(const std::string& folder) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here changes the environment.
  const char* path = std::getenv("PYTHONPATH");
  return path == nullptr || *path == '\0' ? folder : folder + ":" + path;
}

}  // namespace

ReleaseJudge::ReleaseJudge(const Site& site, FinishedReproducer reproducer, Isolation isolation,
                           std::string python, std::stop_token stop)
    : site_(site),
      reproducer_(std::move(reproducer)),
      isolation_(std::move(isolation)),
      home_{std::move(python)},
      stop_(std::move(stop)) {
  const Symptom& symptom = reproducer_.symptom;
  for (int runs = 0; runs < runs_for(symptom); ++runs) {
    known_ = run(home_);
    if (!known_.succeeded() && ends_alike(known_, known_, symptom)) return;
  }
  throw Error("repro.py does not show the fault by itself" +
              (known_.succeeded() ? "" : " (" + last_words_of(known_) + ")") +
              advice_on(known_.refusals));
}

ReleaseTrial ReleaseJudge::judge(const std::string& version,
                                 const ReleaseEnvironment& environment) {
  // Its own packages come first, since the user's path may hold another PyTorch.
  Interpreter release{environment.python, {{"PYTHONPATH", in_front_of_path(environment.packages)}}};
  Finished found = run(release);
  if (!found.succeeded() && contains(found.output, "ModuleNotFoundError")) {
    // The environment has only PyTorch. The user's own interpreter adds their libraries behind it.
    release.python = home_.python;
    found = run(release);
  }
  for (int runs = 1; runs < runs_for(reproducer_.symptom) && found.succeeded(); ++runs) {
    found = run(release);
  }
  if (found.succeeded()) return {version, Trial::Result::passes};
  // What fails without the compiler as well is no fault of the compiler's.
  const Finished plain = run(release, /*compiles=*/false);
  const bool is_alike = ends_alike(known_, found, reproducer_.symptom);
  if (!plain.succeeded() && (!is_alike || passes_uncompiled_at_home())) {
    return {version, Trial::Result::invalid, last_words_of(plain)};
  }
  if (is_alike) return {version, Trial::Result::fails};
  return {version, found.exit ? Trial::Result::other_fault : Trial::Result::invalid,
          last_words_of(found)};
}

bool ReleaseJudge::passes_uncompiled_at_home() {
  // The switch is Dynamo's: other compilers ignore it, and eager scan cannot do without Dynamo.
  if (!passes_uncompiled_) passes_uncompiled_ = run(home_, /*compiles=*/false).succeeded();
  return *passes_uncompiled_;
}

IsolatedRun ReleaseJudge::run(const Interpreter& interpreter, bool compiles) const {
  const TemporaryFolder root(site_.scratch());
  const auto& [files, symptom, surroundings, limit] = reproducer_;
  // PyTorch's caches stay on, as some faults need, but no run finds another's entries.
  Command command{{interpreter.python, files.front()},
                  {{"TMPDIR", site_.cache()},
                   {"TORCHINDUCTOR_CACHE_DIR", root.path() / "inductor"},
                   {"TRITON_CACHE_DIR", root.path() / "triton"},
                   {"PYTHON_COLORS", "0"},
                   {"PYTHONUNBUFFERED", "1"}},
                  root.path()};
  if (!compiles) command.environment["TORCHDYNAMO_DISABLE"] = "1";
  for (const auto& [name, value] : interpreter.variables) command.environment[name] = value;
  command.environment.insert(surroundings.variables.begin(), surroundings.variables.end());
  Isolation isolation = isolation_;
  if (!surroundings.folder.empty()) command.folder = surroundings.folder;
  if (!surroundings.folder.empty() && isolation.is_on()) {
    for (const fs::path file : files) {
      isolation = isolation.placing(file, command.folder / file.filename());
    }
    command.arguments.back() = command.folder / fs::path(files.front()).filename();
  }
  return isolation.run(command, limit, stop_);
}

}  // namespace torch_reduce
