#include <algorithm>

#include "minifier/explain/factors.h"
#include "oracles/script.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr int kOptionWorkaroundRank = 0;

std::string spelled(const Setting& setting) {
  if (setting.scope == Setting::Scope::marks) return "dynamic sizes";
  return setting.scope == Setting::Scope::statement ? setting.python
                                                    : setting.name + "=" + setting.python;
}

Variation with_argument(Program program, const std::string& name, const std::string& value) {
  program.settings.push_back({Setting::Scope::argument, name, value});
  return {spelled(program.settings.back()), std::move(program)};
}

std::vector<Question> ask_about_settings(const Program& program, const std::string& backend) {
  std::vector<Question> questions;
  for (const auto& setting : program.settings) {
    if (setting.scope == Setting::Scope::environment) continue;
    Program without = program;
    std::erase(without.settings, setting);
    questions.push_back({"option",
                         setting.name,
                         spelled(setting),
                         {{"the default", std::move(without)}},
                         kOptionWorkaroundRank});
  }
  const auto is_set = [&](const std::string& name) {
    return std::ranges::count(program.settings, name, &Setting::name) > 0;
  };
  if (backend != "inductor") return questions;
  if (!is_set("dynamic")) {
    questions.push_back({"option",
                         "dynamic",
                         "the default",
                         {with_argument(program, "dynamic", "True")},
                         kOptionWorkaroundRank});
  }
  if (!is_set("mode")) {
    Question modes{"option",
                   "the compile mode",
                   "the default",
                   {with_argument(program, "mode", R"("reduce-overhead")")},
                   kOptionWorkaroundRank};
    // Tuning a product or a convolution takes minutes.
    if (std::ranges::none_of(program.calls, [](const Call& call) {
          const auto& name = call.op->name;
          return contains(name, "mm") || contains(name, "matmul") || contains(name, "linear") ||
                 contains(name, "conv");
        })) {
      modes.variations.push_back(with_argument(program, "mode", R"("max-autotune")"));
    }
    questions.push_back(std::move(modes));
  }
  return questions;
}

}  // namespace

Variation with_backend(const Program& program, const std::string& backend, Target target) {
  Program plain = program;
  // These are Inductor's own.
  std::erase_if(plain.settings, [&](const Setting& setting) {
    return backend != target.backend &&
           (setting.scope == Setting::Scope::option || setting.name == "mode");
  });
  target.backend = backend;
  return {backend, std::move(plain), std::move(target)};
}

std::vector<Condition> explain_compilation(const Program& program, const std::string& other_device,
                                           Experiment& experiment) {
  const Target& target = experiment.target();
  auto questions = ask_about_settings(program, target.backend);
  if (target.backend == "inductor") {
    questions.push_back(
        {"backend", "the backend", "inductor", {with_backend(program, "cudagraphs", target)}});
  } else if (target.backend == "aoti") {
    questions.push_back(
        {"backend", "the backend", "aoti", {with_backend(program, "inductor", target)}});
  }
  const bool asks_device = !other_device.empty() && target.reference_device.empty();
  if (asks_device) {
    questions.push_back({"device",
                         "the device",
                         device_of(program),
                         {{other_device, moved_to(program, other_device)}}});
  }
  auto conditions = answer(questions, experiment);
  for (auto& condition : conditions) {
    if (condition.factor == "device" && condition.matters) {
      condition.text = "fails only on " + device_of(program) + "; " + other_device + " is fine";
    }
  }
  return conditions;
}

}  // namespace torch_reduce
