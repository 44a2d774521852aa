#include "graph/python/names.h"

#include <array>

#include "support/text.h"

namespace torch_reduce {
namespace {

class Namer {
 public:
  explicit Namer(const std::vector<Definition>& definitions) {
    for (const auto& definition : definitions) reserve(definition.name);
  }

  /// Each word of the text.
  void reserve(const std::string& text) { taken_.merge(words_in(text)); }

  void reserve_for_bodies(const Graph& graph) {
    for (const auto& call : graph.calls) {
      for (const auto& body : call.bodies) {
        if (body.is_plain_equivalent()) continue;
        // A parameter would hide a tensor of its name.
        reserve(join({body.name, body.parameter, body.signature}, " "));
        reserve_for_bodies(body.graph);
      }
    }
  }

  std::string after(const std::string& stem) {
    int& uses = uses_[stem];
    std::string name = stem;
    while (!is_python_name(name) || !taken_.insert(name).second) {
      name = (is_python_name(stem + "_") ? stem : "value") + "_" + std::to_string(++uses);
    }
    return name;
  }

  std::string letter() {
    constexpr std::array kLetters = {"x", "y", "z", "u", "v", "w"};
    for (const char* name : kLetters) {
      if (!taken_.contains(name)) return after(name);
    }
    return after("x");
  }

 private:
  std::map<std::string, int> uses_;
  // What the reproducer's own code uses.
  std::set<std::string> taken_ = words_in(
      "torch F math f make_inputs saved device here runpy min max round int float pow complex "
      "print range zip run Path ctypes compiled actual expected getattr list len steps function "
      "outputs gradients kept is_first");
};

std::string own_name(const Base& base) {
  const auto name = base.name.substr(base.name.rfind('.') + 1);
  const bool generic = name.starts_with("arg") || name.starts_with("input") ||
                       name.starts_with('_') || name.size() > 20;
  return base.role == Role::intermediate || generic || !is_python_name(name) ? "" : name;
}

std::string stem_of(const Op& op) {
  if (op.is_kept()) return "out";
  const auto name = op.base_name();
  const size_t first = name.find_first_not_of('_');
  if (first == std::string::npos) return "value";
  return name.substr(first, name.find_last_not_of('_') + 1 - first);
}

void name_results(const Graph& graph, Namer& namer, Names& names) {
  for (const auto& call : graph.calls) {
    for (const ValueId value : call.defined()) {
      if (!names.contains(value)) names[value] = namer.after(stem_of(*call.op));
    }
  }
}

}  // namespace

Naming naming_by(const Names& names) {
  return {.value = [&names](ValueId value) { return names.at(value); }};
}

Names name_values(const Body& body, const std::vector<std::string>& outside,
                  const std::vector<Definition>& definitions) {
  Names names;
  Namer namer(definitions);
  namer.reserve_for_bodies(body.graph);
  namer.reserve(body.signature + " " + join(outside, " "));
  for (const auto& base : body.graph.bases) names[base.id] = base.name;
  for (size_t i = 0; i < outside.size(); ++i) names[body.reads.at(i)] = outside[i];
  name_results(body.graph, namer, names);
  return names;
}

Names name_values(const Graph& graph) {
  Names names;
  Namer namer(graph.definitions);
  namer.reserve_for_bodies(graph);
  const auto inputs = graph.inputs();
  for (const ValueId input : inputs) {
    const auto name = own_name(graph.base_of(input));
    if (!name.empty()) names[input] = namer.after(name);
  }
  for (const ValueId input : inputs) {
    if (!names.contains(input)) names[input] = namer.letter();
  }
  name_results(graph, namer, names);
  for (const auto& base : graph.bases) {
    if (!names.contains(base.id)) names[base.id] = namer.after("base");
  }
  return names;
}

}  // namespace torch_reduce
