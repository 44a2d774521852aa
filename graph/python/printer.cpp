#include "graph/python/printer.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/python/spelling.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr int64_t kMostLiteralElements = 64;

Naming naming_by(const Names& names) {
  return {.value = [&names](ValueId value) { return names.at(value); }};
}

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

std::string assignment(const Call& call, const Names& names, const std::string& expression) {
  if (call.defined().empty()) return expression;
  return targets(call.results, names, false) + " = " + expression;
}

std::string with_statement(const Context& context, const Program& program) {
  std::vector<std::string> managers;
  if (!context.grad_enabled) managers.emplace_back("torch.no_grad()");
  if (!context.autocast.empty()) {
    std::string device = program.bases.empty() ? "cpu" : program.bases.front().device;
    if (!program.types.empty()) device = program.types.rbegin()->second.device;
    managers.push_back(fmt::format("torch.autocast({}, torch.{})",
                                   python_string(device_type(device)), context.autocast));
  }
  return managers.empty() ? "" : "with " + join(managers, ", ") + ":\n";
}

std::string function_body(const Program& program, const Names& names, const Naming& naming) {
  std::set<ValueId> used(program.outputs.begin(), program.outputs.end());
  for (const auto& call : program.calls) {
    for (const ValueId operand : call.operands()) used.insert(operand);
  }
  std::string body;
  Context context;
  for (size_t i = program.first_op(); i < program.calls.size(); ++i) {
    const Call& call = program.calls[i];
    if (call.context != context) body += with_statement(call.context, program);
    context = call.context;
    const int depth = context == Context{} ? 0 : 4;
    const auto expression = python_call(call, program.types, naming);
    if (i + 1 == program.calls.size() && program.outputs.size() == 1 &&
        call.results == List{{Value{program.outputs[0]}}}) {
      return body += indent("return " + expression, depth);
    }
    const bool is_used =
        std::ranges::any_of(call.defined(), [&](ValueId value) { return used.contains(value); });
    body += indent(is_used ? assignment(call, names, expression) : expression, depth);
  }
  std::vector<std::string> outputs;
  outputs.reserve(program.outputs.size());
  for (const ValueId output : program.outputs) outputs.push_back(names.at(output));
  if (!outputs.empty()) body += "return " + join(outputs, ", ") + "\n";
  return body.empty() ? "pass\n" : body;
}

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

/// Bases and view steps. One that serves a single view step is written into that step.
std::string input_statements(const Program& program, const Store& store, const Names& names,
                             Devices devices, std::vector<Base>& saved) {
  std::map<ValueId, int> uses;
  for (const ValueId input : program.inputs()) uses[input] = 2;
  for (size_t i = 0; i < program.first_op(); ++i) {
    for (const ValueId operand : program.calls[i].operands()) ++uses[operand];
  }
  std::string text;
  Names spelled = names;
  const auto define = [&](ValueId value, const std::string& expression, bool may_inline) {
    if (may_inline && uses[value] == 1) {
      spelled[value] = expression;
    } else {
      text += fmt::format("{} = {}\n", names.at(value), expression);
    }
  };
  const auto draws = [](const Base& base) {
    return base.fill.kind == Fill::Kind::randn || base.fill.kind == Fill::Kind::randint;
  };
  const auto drawing = std::ranges::count_if(program.bases, draws);
  if (drawing > 0) text += fmt::format("torch.manual_seed({})\n", program.seed);
  for (const auto& base : program.bases) {
    auto expression = creation(base, store, saved);
    if (devices == Devices::variable) {
      expression += ".to(device)";
    } else if (base.device != "cpu") {
      expression += ".to(" + python_string(base.device) + ")";
    }
    // Inlining would change the order of the draws.
    define(base.id, expression, drawing < 2 || !draws(base));
  }
  for (size_t i = 0; i < program.first_op(); ++i) {
    const Call& step = program.calls[i];
    const auto expression = python_call(step, program.types, naming_by(spelled));
    if (step.results.size() == 1 && step.results[0].as<Value>() != nullptr) {
      define(step.results[0].as<Value>()->id, expression, true);
    } else {
      text += assignment(step, names, expression) + "\n";
    }
  }
  for (const ValueId input : program.inputs()) {
    if (program.differentiable.contains(input)) text += names.at(input) + ".requires_grad_()\n";
  }
  return text;
}

/// Unlike `mark_dynamic`, this spelling lets an edit make a size constant.
std::string marking_statements(const Program& program, const Names& names) {
  const auto marks = std::ranges::find(program.settings, Setting::Scope::marks, &Setting::scope);
  if (marks == program.settings.end()) return "";
  auto dims = Json::parse(marks->python).get<std::map<ValueId, std::vector<size_t>>>();
  std::string text;
  for (const ValueId input : program.inputs()) {
    const Sizes& sizes = program.type(input).sizes;
    for (const size_t dim : dims[input]) {
      if (dim >= sizes.size() || sizes[dim] < 2) continue;
      text += fmt::format("torch._dynamo.maybe_mark_dynamic({}, {})\n", names.at(input), dim);
    }
  }
  return text;
}

}  // namespace

bool needs_data_file(const Base& base) {
  const int64_t elements = element_count(base.sizes);
  return base.fill.kind == Fill::Kind::stored && elements > 0 &&
         (elements > kMostLiteralElements || !dtype_named(base.dtype).is_real());
}

std::string python_statement(const Call& call, const Program& program, const Names& names) {
  return assignment(call, names, python_call(call, program.types, naming_by(names)));
}

std::vector<PythonStep> to_python_steps(const Program& program, const Store& store,
                                        std::vector<Base>& saved) {
  Names names;
  const auto name = [&](ValueId value) { return names[value] = fmt::format("v{}", value); };
  const auto seed = fmt::format("torch.manual_seed({})\n", program.seed);
  std::vector<PythonStep> steps = {{seed}};
  for (const auto& base : program.bases) {
    steps[0].code += fmt::format("{} = {}.to({})\n", name(base.id), creation(base, store, saved),
                                 python_string(base.device));
    steps[0].defines.push_back(base.id);
  }
  steps[0].code += seed;
  for (Call call : program.calls) {
    call.readable = false;
    std::ranges::for_each(call.defined(), name);
    const auto opening = with_statement(call.context, program);
    steps.push_back(
        {opening + indent(python_statement(call, program, names), opening.empty() ? 0 : 4),
         call.defined()});
  }
  for (auto& step : steps) {
    for (const ValueId value : step.defines) {
      if (program.differentiable.contains(value)) step.code += name(value) + ".requires_grad_()\n";
    }
  }
  return steps;
}

PythonText to_python(const Program& program, const Store& store, Devices devices) {
  const Names names = name_values(program);
  PythonText text;
  for (const ValueId input : program.inputs()) text.arguments.push_back(names.at(input));
  Naming naming = naming_by(names);
  // A function of factory calls alone needs a tensor to tell it the device.
  const bool needs_like = devices == Devices::variable && text.arguments.empty();
  if (needs_like) text.arguments.emplace_back("like");
  if (devices == Devices::variable) {
    naming.device = [&](const std::string&) { return text.arguments.front() + ".device"; };
  }
  text.function = fmt::format("def f({}):\n{}", join(text.arguments, ", "),
                              indent(function_body(program, names, naming), 4));
  text.inputs = input_statements(program, store, names, devices, text.saved) +
                marking_statements(program, names);
  if (needs_like) text.inputs += "like = torch.zeros(1).to(device)\n";
  return text;
}

}  // namespace torch_reduce
