#include "minifier/cause/toolchain.h"

#include <fmt/format.h>

#include "support/side_by_side.h"

namespace torch_reduce {
namespace {

bool has_finding(const Outcome& outcome) {
  return !outcome.symptoms.empty() && outcome.symptoms[0].exit == kExitOfSanitizer;
}

bool suspects_memory(const Symptom& symptom) {
  return symptom.kind == Kind::crash || symptom.kind == Kind::nondeterministic ||
         symptom.raised.has_value();
}

struct Build {
  std::string name;
  TritonBuild triton = TritonBuild::usual;
  std::string script;
  std::optional<Lead> lead;  ///< If the kernel is right in this build.
  Outcome outcome;
};

void run_side_by_side(std::vector<Build>& builds, const KernelProbe& probe) {
  side_by_side(builds.size(), probe.jobs, [&](size_t index) {
    Build& build = builds[index];
    build.outcome = probe.inspector.run_script(
        {.text = build.script, .file = probe.folder / kKernelScript, .triton = build.triton},
        probe.stop);
  });
}

/// The interpreter comes last. It takes the first config, so it counts only if that one fails.
std::vector<Build> builds_of(const std::string& script, const Inspection& found) {
  std::vector<Build> builds = {
      {"ptxas at -O0", TritonBuild::ptxas_o0, script,
       Lead{Layer::ptxas, "its optimiser, since the kernel is right at -O0"}},
      {"the driver's compiler in the place of ptxas", TritonBuild::ptx, script,
       Lead{Layer::ptxas, "this release of ptxas, since the driver gets the same PTX right"}},
      {"LLVM's optimiser off", TritonBuild::no_llvm_optimiser, script,
       Lead{Layer::llvm, "its optimiser, since the kernel is right without it"}}};
  for (const auto& [config, other_script] : found.other_configs) {
    const auto decision =
        fmt::format("the autotuned config ({}), since it is right with ({})", found.config, config);
    builds.push_back(
        {"the config " + config, TritonBuild::usual, other_script, Lead{Layer::codegen, decision}});
  }
  builds.push_back({"Triton's interpreter", TritonBuild::interpreter, script,
                    Lead{Layer::triton, "the kernel is right in Triton's interpreter"}});
  return builds;
}

void sanitize_on_gpu(Culprit& culprit, const Symptom& symptom, const KernelProbe& probe) {
  std::vector<Build> builds = {{"memcheck", TritonBuild::memcheck, culprit.script},
                               {"racecheck", TritonBuild::racecheck, culprit.script}};
  run_side_by_side(builds, probe);
  for (const Build& build : builds) {
    const auto result = trial_result(build.outcome, symptom, Precision::by_ending);
    if (has_finding(build.outcome)) {
      culprit.sanitizer_says = build.outcome.symptoms[0].message;
      return;
    }
    if (result == Trial::Result::invalid) probe.log(build.name + ": " + build.outcome.message);
    culprit.builds.push_back({"compute-sanitizer's " + build.name, result});
  }
}

}  // namespace

std::optional<Lead> try_triton_builds(Culprit& culprit, const Inspection& found,
                                      const Symptom& symptom, const KernelProbe& probe) {
  if (suspects_memory(symptom)) {  // Any other build may then be right by luck.
    sanitize_on_gpu(culprit, symptom, probe);
    return std::nullopt;
  }
  std::vector<Build> builds = builds_of(culprit.script, found);
  run_side_by_side(builds, probe);
  std::optional<Lead> lead;
  for (const Build& build : builds) {
    auto result = trial_result(build.outcome, symptom, Precision::by_ending);
    if (result == Trial::Result::other_fault) {  // As where the interpreter lacks a function.
      probe.log(build.name + ": " + build.outcome.symptoms.at(0).message);
      result = Trial::Result::invalid;
    }
    culprit.builds.push_back({build.name, result});
    if (result == Trial::Result::passes && !lead) lead = build.lead;
  }
  if (!lead || lead->layer == Layer::codegen) return lead;
  // Blocks that read what others write race, and no tool finds that in global memory.
  if (found.is_in_place || culprit.builds.back().result == Trial::Result::fails) {
    return std::nullopt;
  }
  sanitize_on_gpu(culprit, symptom, probe);
  if (!culprit.sanitizer_says.empty()) return std::nullopt;
  if (culprit.builds.back().result == Trial::Result::invalid) {
    lead->decision += ", though compute-sanitizer could not rule out a memory error";
  }
  return lead;
}

bool blame_cxx_toolchain(Culprit& culprit, const Symptom& symptom, const KernelProbe& probe) {
  const auto built_with = [&](const std::string& flags) {
    return probe.inspector.run_script({culprit.script, probe.folder / kKernelScript, flags},
                                      probe.stop);
  };
  const auto is_right_with = [&](const std::string& flags) {
    const auto result = trial_result(built_with(flags), symptom, Precision::by_ending);
    culprit.builds.push_back({flags, result});
    return result == Trial::Result::passes;
  };
  const bool needs_optimiser = is_right_with("-O0");
  if (!needs_optimiser && !suspects_memory(symptom)) return false;

  // An optimiser may do anything with undefined code, so that is ruled out before it is blamed.
  const std::string sanitizers = "-fsanitize=address,undefined";
  const Outcome sanitized = built_with(sanitizers);
  const auto result = trial_result(sanitized, symptom, Precision::by_ending);
  if (result == Trial::Result::invalid) {
    probe.log("The kernel could not be run with sanitizers: " + sanitized.message);
    return false;
  }
  if (has_finding(sanitized)) {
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
