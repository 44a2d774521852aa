#include "graph/python/function.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/python/spelling.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

std::string targets(const List& results, const Names& names, bool nested) {
  std::vector<std::string> items;
  for (const auto& result : results) {
    if (const auto* list = result.as<List>()) {
      items.push_back(targets(*list, names, true));
    } else {
      items.push_back(result.is_none() ? "_" : names.at(result.as<Value>()->id));
    }
  }
  return nested ? "[" + join(items, ", ") + "]" : join(items, ", ");
}

std::string with_statement(const Context& context, const Graph& graph) {
  std::vector<std::string> managers;
  if (!context.grad_enabled) managers.emplace_back("torch.no_grad()");
  if (!context.autocast.empty()) {
    std::string device = graph.bases.empty() ? "cpu" : graph.bases.front().device;
    if (!graph.types.empty()) device = graph.types.rbegin()->second.device;
    managers.push_back(fmt::format("torch.autocast({}, torch.{})",
                                   python_string(device_type(device)), context.autocast));
  }
  return managers.empty() ? "" : "with " + join(managers, ", ") + ":\n";
}

/// Braces around anything but a field's name are Python's own.
std::string filled(std::string_view pattern, const std::map<std::string, std::string>& fields) {
  std::string text;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const size_t end = pattern[at] == '{' ? pattern.find('}', at) : std::string_view::npos;
    const auto field = end == std::string_view::npos
                           ? fields.end()
                           : fields.find(std::string(pattern.substr(at + 1, end - at - 1)));
    if (field == fields.end()) {
      text += pattern[at];
    } else {
      text += field->second;
      at = end;
    }
  }
  return text;
}

}  // namespace

std::string assignment(const Call& call, const Names& names, const std::string& expression) {
  if (call.defined().empty()) return expression;
  return targets(call.results, names, false) + " = " + expression;
}

std::string FunctionPrinter::body(const Names& names, const Naming& naming) {
  std::vector<std::string> fields(graph_.outputs.size());
  for (size_t i = 0; i < fields.size(); ++i) fields[i] = fmt::format("{{{}}}", i);
  return calls_of(graph_, names, naming, join(fields, ", "));
}

std::string FunctionPrinter::statements(const Call& call, const Names& names) {
  const auto [bodies, expression] = spell(call, graph_.types, naming_by(names));
  const auto opening = with_statement(call.context, graph_);
  return opening + indent(bodies + assignment(call, names, expression), opening.empty() ? 0 : 4);
}

std::string FunctionPrinter::statement(const Call& call, const Names& names) {
  return assignment(call, names, spell(call, graph_.types, naming_by(names)).expression);
}

std::string FunctionPrinter::calls_of(const Graph& graph, const Names& names, const Naming& naming,
                                      const std::string& returns) {
  std::set<ValueId> used(graph.outputs.begin(), graph.outputs.end());
  for (const auto& call : graph.calls) {
    for (const ValueId operand : call.operands()) used.insert(operand);
  }
  Fields outputs;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    outputs[std::to_string(i)] = names.at(graph.outputs[i]);
  }
  std::string text;
  Context context;
  for (size_t i = graph.first_op(); i < graph.calls.size(); ++i) {
    const Call& call = graph.calls[i];
    if (call.context != context) text += with_statement(call.context, graph);
    context = call.context;
    const int depth = context == Context{} ? 0 : 4;
    const auto [bodies, expression] = spell(call, graph.types, naming);
    if (i + 1 == graph.calls.size() && graph.outputs.size() == 1 &&
        call.results == List{{Value{graph.outputs[0]}}}) {
      const std::string returned = filled(returns, {{"0", expression}});
      text += indent(fmt::format("{}return {}", bodies, returned), depth);
      return text;
    }
    const bool is_used =
        std::ranges::any_of(call.defined(), [&](ValueId value) { return used.contains(value); });
    text += indent(bodies + (is_used ? assignment(call, names, expression) : expression), depth);
  }
  if (!returns.empty()) text += "return " + filled(returns, outputs) + "\n";
  return text.empty() ? "pass\n" : text;
}

FunctionPrinter::Spelled FunctionPrinter::spell(const Call& call, const Types& types,
                                                const Naming& naming) {
  if (!call.op->is_kept()) return {"", python_call(call, types, naming)};
  const auto& parameters = call.op->parameters;
  Fields fields;
  for (size_t i = 0; i < parameters.size(); ++i) {
    fields[parameters[i].name] = python_argument(call.arguments[i], naming);
  }
  std::string bodies;
  for (const Body& body : call.bodies) {
    if (body.is_plain_equivalent() || call.argument(body.parameter)->is_none()) continue;
    const Spelled spelled = spell(body, call, fields, naming);
    bodies += spelled.bodies;
    fields[body.parameter] = spelled.expression;
  }
  std::string keywords;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!parameters[i].keyword_only || parameters[i].default_value == call.arguments[i]) continue;
    keywords += fmt::format(", {}={}", parameters[i].name, fields[parameters[i].name]);
  }
  fields["*"] = keywords;
  return {bodies, filled(call.op->spelling, fields)};
}

FunctionPrinter::Spelled FunctionPrinter::spell(const Body& body, const Call& call, Fields fields,
                                                const Naming& naming) {
  std::vector<std::string> outside;
  for (const ValueId value : values_in(*call.argument(body.parameter))) {
    outside.push_back(naming.value(value));
  }
  const Names names = name_values(body, outside, graph_.definitions);
  Naming inside = naming_by(names);
  inside.device = naming.device;
  const auto rest = fmt::format("({}):\n{}", body.signature,
                                indent(calls_of(body.graph, names, inside, body.returns), 4));
  const bool is_hoisted = hoists_ && outside.empty();
  const auto identity = body.name + rest + filled(body.wrapper, fields);
  if (is_hoisted && hoisted_names_.contains(identity)) return {"", hoisted_names_[identity]};

  std::string name = fields[body.name] = new_name(body.name);
  std::string text = "def " + name + rest;
  if (!body.wrapper.empty()) {
    name = new_name(body.parameter);
    text += fmt::format("{}{} = {}\n", is_hoisted ? "\n" : "", name, filled(body.wrapper, fields));
  }
  if (!is_hoisted) return {text, name};
  hoisted_ += text + "\n";
  return {"", hoisted_names_[identity] = name};
}

std::string FunctionPrinter::new_name(const std::string& stem) {
  const int number = ++uses_[stem];
  return number == 1 ? stem : stem + std::to_string(number);
}

}  // namespace torch_reduce
