#include "tests/unit/fixture.h"

#include <algorithm>
#include <regex>

#include "graph/python/printer.h"
#include "minifier/editing/rewrite.h"

namespace torch_reduce::testing {
namespace {

std::string on_one_line(const std::string& code) {
  const auto trimmed = std::regex_replace(code, std::regex(R"(^\s+|\s+$|torch\.)"), "");
  return std::regex_replace(trimmed, std::regex(R"(\n\s*)"), "; ");
}

}  // namespace

Outcome FakeOracle::check(const Program& program, const Target& /*target*/,
                          const std::stop_token& /*stop*/) {
  if (!fault_(program)) return {};
  return {.verdict = Verdict::mismatch, .symptoms = {Symptom{}}};
}

const Call* find_call(const Program& program, const std::string& op) {
  const auto found = std::ranges::find_if(program.calls, [&](const Call& call) {
    return !call.makes_input && call.op->base_name() == op;
  });
  return found == program.calls.end() ? nullptr : &*found;
}

const TensorType* operand_of(const Program& program, const std::string& op) {
  const Call* call = find_call(program, op);
  return call == nullptr ? nullptr : &program.type(call->operands().at(0));
}

Fault has_ops(std::vector<std::string> ops) {
  return [ops = std::move(ops)](const Program& program) {
    return std::ranges::all_of(ops, [&](auto& op) { return find_call(program, op) != nullptr; });
  };
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& problem) {
    return problem.what();
  }
  return "";
}

Program ProgramTest::program(const std::string& body, const std::vector<std::string>& specs,
                             bool keep_size_expressions) {
  std::string source = "def forward(self";
  for (const char name : std::string("xyz").substr(0, specs.size())) source += {',', name};
  source += "):\n  " + std::regex_replace(body, std::regex("; |\n"), "\n  ") + "\n";
  return capture_source(source, specs, store, keep_size_expressions);
}

std::string ProgramTest::text(Program program) {
  spell_readably(program);
  const auto function = to_python(program, store).function;
  return on_one_line(function.substr(function.find('\n')));
}

std::string ProgramTest::inputs(const Program& program) {
  return on_one_line(to_python(program, store).inputs);
}

Program ProgramTest::reduce(const Program& start, const Fault& fault,
                            const std::vector<std::string>& passes, int jobs) {
  EXPECT_TRUE(fault(start));
  std::vector<Pass> chosen;
  std::ranges::copy_if(all_passes(), std::back_inserter(chosen), [&](const Pass& pass) {
    return passes.empty() || std::ranges::find(passes, pass.name) != passes.end();
  });
  FakeOracle oracle(fault);
  GraphChecker checker(oracle, store, jobs, {});
  auto result = GraphEngine(checker, tools, {}).reduce({start, {}}, chosen).program;
  checks = checker.count();
  return result;
}

}  // namespace torch_reduce::testing
