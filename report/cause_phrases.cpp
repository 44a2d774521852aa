#include "report/cause_phrases.h"

#include <fmt/format.h>

#include <map>

#include "support/files.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

std::string text_in(const Json& object, const char* field) {
  return object.contains(field) && object[field].is_string() ? object[field] : "";
}

std::string layer_in(const Json& result) {
  return text_in(result.at("culprit"), "layer");
}

}  // namespace

std::string component_of(const Json& result) {
  static const std::map<std::string, std::string> tags = {{"dynamo", "dynamo"},
                                                          {"aot_autograd", "aot_autograd"},
                                                          {"partitioner", "aot_autograd"},
                                                          {"cuda_graphs", "cudagraphs"},
                                                          {"cxx_compiler", "C++ compiler"},
                                                          {"triton", "triton"},
                                                          {"llvm", "llvm"},
                                                          {"ptxas", "ptxas"}};
  if (const auto layer = layer_in(result); !layer.empty()) {
    return tags.contains(layer) ? tags.at(layer) : "inductor";
  }
  return fs::path(text_in(result, "backend")).filename();
}

std::string stage_of(const Json& result) {
  // PyTorch names these backends for what they leave out.
  static const std::map<std::string, std::string> stages = {
      {"eager", "Dynamo (it already fails with backend=\"eager\")"},
      {"aot_eager", "AOTAutograd (backend=\"eager\" is fine)"},
      {"aot_eager_decomp_partition",
       "Inductor's decompositions or partitioner (backend=\"aot_eager\" is fine)"},
      {"inductor", "Inductor"}};
  static const std::map<std::string, std::string> layers = {
      {"decomposition", "Inductor's decompositions"},
      {"pass", "Inductor's graph passes"},
      {"lowering", "Inductor's lowering"},
      {"scheduler", "Inductor's scheduler"},
      {"codegen", "Inductor's code generation"},
      {"cuda_graphs", "Inductor's CUDA graphs"},
      {"cxx_compiler", "the C++ compiler"},
      {"triton", "Triton's compiler"},
      {"llvm", "the LLVM inside Triton"},
      {"ptxas", "NVIDIA's assembler, ptxas"}};
  if (const auto layer = layer_in(result); layers.contains(layer)) return layers.at(layer);
  std::string stage = fs::path(text_in(result, "first_failing_stage")).filename();
  if (stages.contains(stage)) stage = stages.at(stage);
  const auto subsystem = text_in(result, "subsystem");
  const auto application = text_in(result, "application");
  // A fallback for one op only hides a fault.
  if (subsystem.empty() || subsystem == "lowerings") return stage;
  return fmt::format("{}; the fault goes away with \"{}\" switched off{}", stage, subsystem,
                     application.empty() ? "" : " for " + application);
}

std::string cause_of(const Json& result) {
  return text_in(result.at("culprit"), "decision");
}

std::string kernel_of(const Json& result) {
  const Json& culprit = result.at("culprit");
  const auto kernel = text_in(culprit, "kernel");
  if (kernel.empty()) return "";
  const auto buffer = text_in(culprit, "buffer");
  const std::vector<std::string> ops = culprit.at("ops");
  const std::vector<std::string> unchecked = culprit.at("unchecked");
  return fmt::format(
      "{}{} {}{}", kernel, ops.empty() ? "" : " (" + join(ops, ", ") + ")",
      buffer.empty() ? "has the fault" : "is the first to leave a wrong buffer, " + buffer,
      unchecked.empty() ? "" : "; " + in_words(unchecked) + " before it could not be checked");
}

Json project_of(const Json& result) {
  const std::string triton = "https://github.com/triton-lang/triton/issues";
  const std::map<std::string, std::pair<std::string, std::string>> trackers = {
      {"cxx_compiler",
       {"the maintainers of your C++ compiler",
        "https://gcc.gnu.org/bugs/ or https://github.com/llvm/llvm-project/issues"}},
      {"triton", {"Triton", triton}},
      {"llvm", {"Triton, which pins its own LLVM", triton}},
      {"ptxas", {"NVIDIA", "https://developer.nvidia.com/bugs"}}};
  const auto tracker = trackers.find(layer_in(result));
  if (tracker == trackers.end()) return result.at("project");
  return {{"name", tracker->second.first}, {"issues", tracker->second.second}};
}

}  // namespace torch_reduce
