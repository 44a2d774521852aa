#pragma once

#include <string>

#include "graph/python/literal.h"
#include "graph/python/names.h"

namespace torch_reduce {

/// Writes a graph's calls as statements, and the bodies of its kept calls as functions.
class FunctionPrinter {
 public:
  /// With `hoists`, a body that reads nothing from outside is written once, for the module.
  FunctionPrinter(const Graph& graph, bool hoists) : graph_(graph), hoists_(hoists) {}

  /// All calls after the view ops, and the return statement.
  std::string body(const Names& names, const Naming& naming);
  /// One call in its context, after the bodies that it needs.
  std::string statements(const Call& call, const Names& names);
  /// The same without context and bodies.
  std::string statement(const Call& call, const Names& names);
  /// What has been written for the module so far.
  [[nodiscard]] const std::string& hoisted() const { return hoisted_; }

 private:
  struct Spelled {
    std::string bodies;
    std::string expression;
  };
  using Fields = std::map<std::string, std::string>;

  std::string calls_of(const Graph& graph, const Names& names, const Naming& naming,
                       const std::string& returns);
  Spelled spell(const Call& call, const Types& types, const Naming& naming);
  Spelled spell(const Body& body, const Call& call, Fields fields, const Naming& naming);
  std::string new_name(const std::string& stem);

  const Graph& graph_;
  bool hoists_;
  std::string hoisted_;
  std::map<std::string, std::string> hoisted_names_;  // By their text.
  std::map<std::string, int> uses_;
};

/// `a, b = expression`, or the expression alone if the call has no results.
std::string assignment(const Call& call, const Names& names, const std::string& expression);

}  // namespace torch_reduce
