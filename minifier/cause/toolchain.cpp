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
  const bool suspects_memory =
      symptom.kind == Kind::crash || symptom.kind == Kind::nondeterministic;
  const bool needs_optimiser = is_right_with("-O0");
  if (!needs_optimiser && !suspects_memory) return false;

  // An optimiser may do anything with undefined code, so that is ruled out before it is blamed.
  const std::string sanitizers = "-fsanitize=address,undefined";
  const Outcome sanitized = built_with(sanitizers);
  const auto result = trial_result(sanitized, symptom, Precision::by_ending);
  if (result == Trial::Result::invalid) {
    probe.log("The kernel could not be run with sanitizers: " + sanitized.message);
    return false;
  }
  if (!sanitized.symptoms.empty() && sanitized.symptoms[0].exit == kExitOfSanitizer) {
    culprit.sanitizer_says = sanitized.symptoms[0].message;
    return false;
  }
  culprit.builds.push_back({sanitizers, result});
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
