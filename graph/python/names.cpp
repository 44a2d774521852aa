#include "graph/python/names.h"

#include <array>

#include "graph/python/literal.h"

namespace torch_reduce {
namespace {

class Namer {
 public:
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
  std::set<std::string> taken_ = {
      "torch", "F",   "math",  "f",      "make_inputs", "saved",  "device",   "here",    "runpy",
      "min",   "max", "round", "int",    "float",       "pow",    "complex",  "print",   "range",
      "zip",   "run", "Path",  "ctypes", "compiled",    "actual", "expected", "getattr", "list"};
};

std::string own_name(const Base& base) {
  const auto name = base.name.substr(base.name.rfind('.') + 1);
  const bool generic = name.starts_with("arg") || name.starts_with("input") ||
                       name.starts_with('_') || name.size() > 20;
  return base.role == Role::intermediate || generic || !is_python_name(name) ? "" : name;
}

std::string stem_of(const Op& op) {
  const auto name = op.base_name();
  const size_t first = name.find_first_not_of('_');
  if (first == std::string::npos) return "value";
  return name.substr(first, name.find_last_not_of('_') + 1 - first);
}

}  // namespace

Names name_values(const Program& program) {
  Names names;
  Namer namer;
  const auto inputs = program.inputs();
  for (const ValueId input : inputs) {
    const auto name = own_name(program.base_of(input));
    if (!name.empty()) names[input] = namer.after(name);
  }
  for (const ValueId input : inputs) {
    if (!names.contains(input)) names[input] = namer.letter();
  }
  for (const auto& call : program.calls) {
    for (const ValueId value : call.defined()) {
      if (!names.contains(value)) names[value] = namer.after(stem_of(*call.op));
    }
  }
  for (const auto& base : program.bases) {
    if (!names.contains(base.id)) names[base.id] = namer.after("base");
  }
  return names;
}

}  // namespace torch_reduce
