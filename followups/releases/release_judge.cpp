#include "followups/releases/release_judge.h"

#include <cstdlib>

#include "support/error.h"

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

bool passes(const Outcome& outcome) {
  return outcome.verdict == Verdict::match;
}

}  // namespace

ReleaseJudge::ReleaseJudge(const Workspace& workspace, FreshRun home, const Symptom& fault,
                           std::stop_token stop)
    : workspace_(workspace),
      home_(std::move(home)),
      runs_(runs_for(fault)),
      stop_(std::move(stop)) {
  Outcome outcome;
  for (int runs = 0; runs < runs_; ++runs) {
    outcome = run(home_);
    if (const Symptom* ending = outcome.find(fault, Precision::by_ending)) {
      ending_ = *ending;
      return;
    }
  }
  throw Error("repro.py does not show the fault by itself" +
              (passes(outcome) ? "" : " (" + outcome.message + ")"));
}

ReleaseTrial ReleaseJudge::judge(const std::string& version,
                                 const ReleaseEnvironment& environment) {
  FreshRun release = home_;
  release.python = environment.python;
  // Its own packages come first, since the user's path may hold another PyTorch.
  release.environment["PYTHONPATH"] = in_front_of_path(environment.packages);
  Outcome found = run(release);
  if (found.find(Symptom::of({.type = "ModuleNotFoundError"}), Precision::coarse) != nullptr) {
    // The environment has only PyTorch. The user's own interpreter adds their libraries behind it.
    release.python = home_.python;
    found = run(release);
  }
  for (int runs = 1; runs < runs_ && passes(found); ++runs) found = run(release);
  if (passes(found)) return {version, Trial::Result::passes};
  // What fails without the compiler as well is no fault of the compiler's.
  const Outcome eager = run(release, /*compiles=*/false);
  const bool is_alike = found.find(ending_, Precision::by_ending) != nullptr;
  if (!passes(eager) && (!is_alike || passes_uncompiled_at_home())) {
    return {version, Trial::Result::invalid, eager.message};
  }
  if (is_alike) return {version, Trial::Result::fails};
  return {version, found.is_decided() ? Trial::Result::other_fault : Trial::Result::invalid,
          found.message};
}

bool ReleaseJudge::passes_uncompiled_at_home() {
  // The switch is Dynamo's: other compilers ignore it, and eager scan cannot do without Dynamo.
  if (!passes_uncompiled_) passes_uncompiled_ = passes(run(home_, /*compiles=*/false));
  return *passes_uncompiled_;
}

Outcome ReleaseJudge::run(FreshRun run, bool compiles) const {
  const TemporaryFolder caches(workspace_.scratch());
  // PyTorch's caches stay on, as some faults need, but no run finds another's entries.
  run.environment.insert({{"TMPDIR", workspace_.cache()},
                          {"TORCHINDUCTOR_CACHE_DIR", caches.path() / "inductor"},
                          {"TRITON_CACHE_DIR", caches.path() / "triton"}});
  if (!compiles) run.environment["TORCHDYNAMO_DISABLE"] = "1";
  return run_fresh(run, workspace_, stop_);
}

}  // namespace torch_reduce
