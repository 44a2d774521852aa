#include "followups/workarounds/remedies.h"

#include <fmt/format.h>

#include "graph/python/literal.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

std::string helper_in(const char* file, const Installation& installation) {
  return replace_all(read_file(installation.package / "remedies" / file), "import torch\n\n", "");
}

Remedy statement_remedy(const std::string& statement) {
  return {"set " + statement, statement};
}

}  // namespace

Remedy tf32_remedy() {
  return {"turn TF32 off",
          "torch.backends.cudnn.allow_tf32 = False\ntorch.backends.cuda.matmul.allow_tf32 = False"};
}

Remedy precision_casts_remedy() {
  const std::string statement = "torch._inductor.config.emulate_precision_casts = True";
  return {"set " + statement, "import torch._inductor.config\n" + statement};
}

Remedy float32_remedy(const std::vector<std::string>& modules, const Installation& installation) {
  std::string names;
  for (const std::string& module : modules) names += ", " + python_string(module);
  return {fmt::format("compute {} in float32",
                      modules.front().empty() ? "the whole model" : in_words(modules)),
          helper_in("in_float32.py", installation), "in_float32({}" + names + ")"};
}

std::vector<Remedy> eager_remedies(const InitialCheck& check, const Installation& installation) {
  const std::string& op = check.location.value().function;
  const std::string name = split(op, '.').at(1);
  const std::string device = device_type(check.device);
  std::vector<Remedy> remedies = {
      {.change = "use the contiguous layout in place of channels_last",
       .renames = {{"torch.channels_last", "torch.contiguous_format"},
                   {"torch.channels_last_3d", "torch.contiguous_format"}}}};
  for (const auto& [kernel, choice] : {std::pair{"efficient_attention", "mem_efficient"},
                                       {"flash_attention", "flash"},
                                       {"cudnn_attention", "cudnn"}}) {
    if (!contains(name, kernel)) continue;
    const auto call = fmt::format("torch.backends.cuda.enable_{}_sdp(False)", choice);
    remedies.push_back({"call " + call, call});
  }
  static const std::map<std::string, std::string> dispatch_keys = {
      {"cpu", "CPU"}, {"cuda", "CUDA"}, {"xpu", "XPU"}, {"mps", "MPS"}};
  const auto key = dispatch_keys.find(device);
  const auto add_conversion = [&](const std::string& change, const char* convert) {
    remedies.push_back(
        {change,
         fmt::format("{}\n\nconverting = convert_inputs(torch.ops.{}, \"{}\", lambda x: {})",
                     helper_in("convert_inputs.py", installation), op,
                     key == dispatch_keys.end() ? "PrivateUse1" : key->second, convert)});
  };
  add_conversion("give " + name + " contiguous inputs", "x.contiguous()");
  if (contains(name, "conv") || contains(name, "cudnn") || contains(name, "mkldnn")) {
    if (device == "cuda" || device == "cpu") {
      remedies.push_back(statement_remedy(
          fmt::format("torch.backends.{}.enabled = False", device == "cpu" ? "mkldnn" : "cudnn")));
    }
  }
  add_conversion("compute " + name + " in float64", "x.double() if x.is_floating_point() else x");
  if (device != "cpu") add_conversion("compute " + name + " on the CPU", "x.cpu()");
  return remedies;
}

Workaround as_workaround(const Remedy& remedy) {
  const bool is_setting = remedy.around_model.empty() && remedy.renames.empty();
  const auto use = remedy.around_model.empty()
                       ? ""
                       : "\n\nmodel = " + std::string(remedy.around_model)
                                              .replace(remedy.around_model.find("{}"), 2, "model");
  return {.change = remedy.change,
          .kind = is_setting ? Workaround::Kind::setting : Workaround::Kind::edit,
          .lines = remedy.header + use};
}

}  // namespace torch_reduce
