#include <algorithm>

#include "minifier/explain/factors.h"
#include "oracles/candidate_text.h"

namespace torch_reduce {
namespace {

std::string spelled(const Setting& setting) {
  if (setting.scope == Setting::Scope::marks) return "dynamic sizes";
  return setting.scope == Setting::Scope::statement ? setting.python
                                                    : setting.name + "=" + setting.python;
}

Variation with_argument(Graph graph, const std::string& name, const std::string& value) {
  graph.settings.push_back({Setting::Scope::argument, name, value});
  return {spelled(graph.settings.back()), std::move(graph)};
}

std::vector<Question> ask_about_settings(const Graph& graph, const Backend& backend,
                                         const UsersCall& users) {
  const auto is_set = [&](const std::string& name) {
    return std::ranges::any_of(graph.settings,
                               [&](auto& each) { return each.name.ends_with(name); });
  };
  std::vector<Question> questions;
  for (const auto& setting : graph.settings) {
    if (setting.scope == Setting::Scope::environment) continue;
    Graph without = graph;
    std::erase(without.settings, setting);
    questions.push_back(
        {"option", setting.name, spelled(setting), {{kDefault, std::move(without)}}});
    questions.back().when = setting.scope == Setting::Scope::marks ? "sizes are dynamic" : "{}";
  }
  for (const auto& config : backend.switches) {
    const auto name = config.substr(config.rfind('.') + 1);
    if (users.has_setting(name) || is_set(name)) continue;
    Graph switched = graph;
    switched.settings.push_back({Setting::Scope::statement, config, config + " = True"});
    questions.push_back({"option", name, "", {{name + "=True", std::move(switched)}}});
  }
  for (const auto& option : backend.options) {
    if (users.has_setting(option.name) || is_set(option.name)) continue;
    auto values = option.values;
    if (std::ranges::none_of(graph.calls, [&](const Call& call) {
          return std::ranges::count(option.slow_ops, call.op->base_name()) > 0;
        })) {
      std::ranges::copy(option.slow_values, std::back_inserter(values));
    }
    Question& question = questions.emplace_back(Question{"option", option.subject, "", {}});
    for (const auto& value : values)
      question.variations.push_back(with_argument(graph, option.name, value));
  }
  return questions;
}

}  // namespace

Variation with_backend(const Graph& graph, const std::string& backend, Target target) {
  Graph plain = graph;
  const auto own = Backend::named(target.backend).own_arguments;
  std::erase_if(plain.settings, [&](const Setting& setting) {
    const auto argument = setting.scope == Setting::Scope::option ? "options" : setting.name;
    return backend != target.backend && std::ranges::count(own, argument) > 0;
  });
  target.backend = backend;
  return {backend, std::move(plain), std::move(target)};
}

std::vector<Condition> explain_compilation(const Graph& graph, const std::string& other_device,
                                           Experiment& experiment) {
  const Target& target = experiment.target();
  const auto backend = Backend::named(target.backend);
  auto questions = ask_about_settings(graph, backend, experiment.users());
  for (const auto& other : backend.neighbours) {
    questions.push_back(
        {"backend", "the backend", backend.name, {with_backend(graph, other, target)}});
  }
  const bool asks_device = !other_device.empty() && target.reference_device.empty();
  if (asks_device) {
    questions.push_back({"device",
                         "the device",
                         device_of(graph),
                         {{other_device, moved_to(graph, other_device)}}});
  }
  auto conditions = answer(questions, experiment);
  for (auto& condition : conditions) {
    // A title names these two anyway.
    if (condition.factor == "device" || condition.factor == "backend") {
      condition.when.clear();
      condition.rank = Rank::none;
    }
    if (condition.factor == "device" && condition.matters) {
      condition.text = "fails only on " + device_of(graph) + "; " + other_device + " is fine";
    }
  }
  return conditions;
}

}  // namespace torch_reduce
