#include "graph/python/printer.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "graph/python/function.h"
#include "graph/python/spelling.h"
#include "graph/python/step_text.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr int64_t kMostLiteralElements = 64;

/// An expression for the base on the CPU.
std::string creation(const Base& base, const Store& store, std::vector<Base>& saved) {
  const auto loose = base.sizes.empty() ? "()" : fmt::to_string(fmt::join(base.sizes, ", "));
  const auto listed = fmt::format("[{}]", fmt::join(base.sizes, ", "));
  const auto dtype_unless = [&](std::initializer_list<std::string_view> implied) {
    return std::ranges::count(implied, base.dtype) > 0 ? "" : ", dtype=torch." + base.dtype;
  };
  const Fill& fill = base.fill;
  switch (fill.kind) {
    case Fill::Kind::constant:
      if (fill.low == 0 || fill.low == 1) {
        return fmt::format("torch.{}({}{})", fill.low == 0 ? "zeros" : "ones", loose,
                           dtype_unless({"float32"}));
      }
      return fmt::format("torch.full({}, {}{})", listed, python_float(fill.low),
                         dtype_unless({"float32"}));
    case Fill::Kind::arange:
      return fmt::format("torch.arange({}{}{}){}", element_count(base.sizes),
                         base.dtype == "float32" ? ".0" : "", dtype_unless({"float32", "int64"}),
                         base.sizes.size() == 1 ? "" : ".view(" + loose + ")");
    case Fill::Kind::randn:
      // PyTorch cannot draw 8-bit floats.
      if (dtype_named(base.dtype).bytes == 1) {
        return fmt::format("torch.randn({}).to(torch.{})", loose, base.dtype);
      }
      return fmt::format("torch.randn({}{})", loose, dtype_unless({"float32"}));
    case Fill::Kind::randint:
      return fmt::format("torch.randint({:.0f}, {:.0f}, {}{})", fill.low, fill.high, listed,
                         dtype_unless({"int64"}));
    case Fill::Kind::stored:
      break;
  }
  if (element_count(base.sizes) == 0) {
    return fmt::format("torch.zeros({}{})", loose, dtype_unless({"float32"}));
  }
  if (needs_data_file(base)) {
    saved.push_back(base);
    return fmt::format("saved[{}]", saved.size() - 1);
  }
  return fmt::format("torch.tensor({}{})", python_elements(store.read(base)),
                     dtype_unless({"float32", "int64", "bool"}));
}

/// Bases and view ops. One that serves a single view op is written into that statement.
std::string input_statements(const Graph& graph, const Store& store, const Names& names,
                             Devices devices, std::vector<Base>& saved) {
  std::map<ValueId, int> uses;
  std::set<ValueId> is_viewed;
  for (const ValueId input : graph.inputs()) uses[input] = 2;
  for (size_t i = 0; i < graph.first_op(); ++i) {
    for (const ValueId operand : graph.calls[i].operands()) {
      ++uses[operand];
      is_viewed.insert(operand);
    }
  }
  auto differentiable = graph.differentiable;
  std::string text;
  Names spelled = names;
  const auto define = [&](ValueId value, const std::string& expression, bool may_inline) {
    if (may_inline && uses[value] == 1) {
      spelled[value] = expression;
    } else {
      // A base that requires grad would hand that on to its views.
      const bool is_leaf = !is_viewed.contains(value) && differentiable.erase(value) > 0;
      text += fmt::format("{} = {}{}\n", names.at(value), expression,
                          is_leaf ? ".requires_grad_()" : "");
    }
  };
  const auto draws = [](const Base& base) {
    return base.fill.kind == Fill::Kind::randn || base.fill.kind == Fill::Kind::randint;
  };
  const auto drawing = std::ranges::count_if(graph.bases, draws);
  if (drawing > 0) text += fmt::format("torch.manual_seed({})\n", graph.seed);
  for (const auto& base : graph.bases) {
    auto expression = creation(base, store, saved);
    if (devices == Devices::variable) {
      expression += ".to(device)";
    } else if (base.device != "cpu") {
      expression += ".to(" + python_string(base.device) + ")";
    }
    // Inlining would change the order of the draws.
    define(base.id, expression, drawing < 2 || !draws(base));
  }
  for (size_t i = 0; i < graph.first_op(); ++i) {
    const Call& statement = graph.calls[i];
    const auto expression = python_call(statement, graph.types, naming_by(spelled));
    if (statement.results.size() == 1 && statement.results[0].as<Value>() != nullptr) {
      define(statement.results[0].as<Value>()->id, expression, true);
    } else {
      text += assignment(statement, names, expression) + "\n";
    }
  }
  for (const ValueId input : graph.inputs()) {
    if (differentiable.contains(input)) text += names.at(input) + ".requires_grad_()\n";
    text += marking_statements(graph, input, names.at(input));
  }
  return text;
}

/// Adds the definitions that the function's text needs, and those that they need.
void add_definitions(const Graph& graph, PythonText& text) {
  if (graph.definitions.empty()) return;
  auto words = words_in(text.function);
  for (const auto& [name, python] : std::views::reverse(graph.definitions)) {
    if (!words.contains(name)) continue;
    words.merge(words_in(python));
    const auto module = python.substr(0, python.find(" import ")) + " import ";
    if (python.starts_with("from ") && text.imports.starts_with(module)) {
      text.imports.replace(0, module.size(), python + ", ");
    } else if (python.starts_with("import ") || python.starts_with("from ")) {
      text.imports.insert(0, python + "\n");
    } else {
      text.function.insert(0, python + "\n\n");
      text.has_source = true;
    }
  }
}

}  // namespace

bool needs_data_file(const Base& base) {
  const int64_t elements = element_count(base.sizes);
  return base.fill.kind == Fill::Kind::stored && elements > 0 &&
         (elements > kMostLiteralElements || !dtype_named(base.dtype).is_real());
}

std::string python_statement(const Call& call, const Graph& graph, const Names& names) {
  return FunctionPrinter(graph, /*hoists=*/false).statement(call, names);
}

PythonStatements to_python_statements(const Graph& graph, const Store& store) {
  Names names;
  PythonStatements steps;
  const auto name = [&](ValueId value) { return names[value] = fmt::format("v{}", value); };
  // A base that requires grad would hand that on to its views, so it waits for the last of them.
  std::set<ValueId> viewed;
  for (size_t i = 0; i < graph.first_op(); ++i) viewed.insert(graph.calls[i].operands().at(0));
  const auto mark = [&](PythonStatement& statement, ValueId value) {
    if (graph.differentiable.contains(value)) statement.code += name(value) + ".requires_grad_()\n";
  };
  const auto step_for = [&](std::string code, const std::vector<ValueId>& defined) {
    PythonStatement statement{std::move(code), defined};
    for (const ValueId value : defined) {
      if (!viewed.contains(value)) mark(statement, value);
    }
    return statement;
  };
  for (const auto& base : graph.bases) {
    const auto device = python_string(base.device);
    auto code =
        fmt::format("{} = {}.to({})\n", name(base.id), creation(base, store, steps.saved), device);
    // A copy from the host would take longer than all of a sketch's ops.
    if (base.fill.kind == Fill::Kind::constant && device_type(base.device) == "cuda") {
      code = fmt::format("with torch.device({}): {}", device, code);
    }
    steps.bases.push_back(step_for(code, {base.id}));
  }
  FunctionPrinter printer(graph, /*hoists=*/false);
  for (Call call : graph.calls) {
    call.readable = false;
    std::ranges::for_each(call.defined(), name);
    steps.calls.push_back(step_for(printer.statements(call, names), call.defined()));
  }
  for (const ValueId value : viewed) {
    if (!graph.differentiable.contains(value)) continue;
    PythonStatement& last = steps.calls.at(graph.first_op() - 1);
    mark(last, value);
    last.defines.push_back(value);
  }
  return steps;
}

PythonText to_python(const Graph& graph, const Store& store, Devices devices) {
  const Names names = name_values(graph);
  PythonText text;
  for (const ValueId input : graph.inputs()) text.arguments.push_back(names.at(input));
  Naming naming = naming_by(names);
  // A function of factory calls alone needs a tensor to tell it the device.
  const bool needs_like = devices == Devices::variable && text.arguments.empty();
  if (needs_like) text.arguments.emplace_back("like");
  if (devices == Devices::variable) {
    naming.device = [&](const std::string&) { return text.arguments.front() + ".device"; };
  }
  FunctionPrinter printer(graph, /*hoists=*/devices == Devices::as_they_are);
  const auto opening = first_graph(graph, names);
  const auto body = indent(opening + printer.body(names, naming), 4);
  text.function = fmt::format("{}def f({}{}):\n{}", printer.hoisted(), join(text.arguments, ", "),
                              opening.empty() ? "" : ", is_first=False", body);
  add_definitions(graph, text);
  if (graph.steps.exist()) text.function += "\n" + steps_function(graph, names);
  text.inputs = input_statements(graph, store, names, devices, text.saved);
  if (needs_like) text.inputs += "like = torch.zeros(1).to(device)\n";
  return text;
}

}  // namespace torch_reduce
