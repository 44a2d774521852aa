#include "minifier/cause/toolchain.h"

namespace torch_reduce {

bool blame_toolchain(Culprit& culprit, const Symptom& symptom, const KernelProbe& probe) {
  const auto built_with = [&](const std::string& flags) {
    return probe.inspector.run_script({culprit.script, probe.folder / kKernelScript, flags},
                                      probe.stop);
  };
  const auto is_right_with = [&](const std::string& flags) {
    const auto result = trial_result(built_with(flags), symptom, Precision::by_ending);
    culprit.builds.push_back({flags, result});
    return result == Trial::Result::passes;
  };
  // The script's own check fails as before, unless the sanitizer ends it first.
  const auto objects = [&](const std::string& flags) {
    const Outcome outcome = built_with(flags);
    const bool has_objected =
        !outcome.symptoms.empty() && outcome.symptoms[0].exit == kExitOfSanitizer;
    culprit.builds.push_back({flags, trial_result(outcome, symptom, Precision::by_ending)});
    if (has_objected) culprit.sanitizer_says = outcome.symptoms[0].message;
    return has_objected;
  };
  const bool suspects_memory =
      symptom.kind == Kind::crash || symptom.kind == Kind::nondeterministic;
  const bool needs_optimiser = is_right_with("-O0");
  if (!needs_optimiser && !suspects_memory) return false;

  // An optimiser may do anything with undefined code, so that is ruled out before it is blamed.
  if (objects("-fsanitize=address,undefined")) return false;
  if (!needs_optimiser) return false;
  if (is_right_with("-fno-strict-aliasing")) {
    culprit.decision = "the generated C++ reads memory through the wrong type";
    return true;
  }
  culprit.layer = Layer::cxx_compiler;
  culprit.decision = is_right_with("-fno-tree-vectorize")
                         ? "its automatic vectorisation"
                         : "its optimiser, since the kernel is right at -O0";
  return true;
}

}  // namespace torch_reduce
