#include "tests/unit/fixture.h"

#include <algorithm>
#include <regex>

#include "graph/input_spec.h"
#include "graph/python/printer.h"
#include "graph/serialise.h"
#include "minifier/editing/rewrite.h"
#include "workers/statement_request.h"

namespace torch_reduce::testing {
namespace {

std::string on_one_line(const std::string& code) {
  const auto trimmed = std::regex_replace(code, std::regex(R"(^\s+|\s+$|torch\.)"), "");
  return std::regex_replace(trimmed, std::regex(R"(\n\s*)"), "; ");
}

}  // namespace

Outcome FakeOracle::check(const Graph& graph, const Target& /*target*/,
                          const std::stop_token& /*stop*/) {
  if (!fault_(graph)) return {};
  return {.verdict = Verdict::mismatch, .symptoms = {Symptom{}}};
}

const Call* find_call(const Graph& graph, const std::string& op) {
  const auto found = std::ranges::find_if(graph.calls, [&](const Call& call) {
    return !call.makes_input && call.op->base_name() == op;
  });
  return found == graph.calls.end() ? nullptr : &*found;
}

const TensorType* operand_of(const Graph& graph, const std::string& op) {
  const Call* call = find_call(graph, op);
  return call == nullptr ? nullptr : &graph.type(call->operands().at(0));
}

Fault has_ops(std::vector<std::string> ops) {
  return [ops = std::move(ops)](const Graph& graph) {
    return std::ranges::all_of(ops, [&](auto& op) { return find_call(graph, op) != nullptr; });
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

const Workspace& shared_workspace() {
  static const Workspace workspace;
  return workspace;
}

EagerClient& shared_client() {
  static ForkServer server(shared_workspace(), shared_workspace().installation().python,
                           std::nullopt);
  static EagerClient client(shared_workspace(), server, UNIT_TASKS, {}, {});
  return client;
}

Graph GraphTest::graph(const std::string& body, const std::vector<std::string>& specs,
                       bool keep_size_expressions) {
  std::string source = "def forward(";
  for (const char name : std::string("xyz").substr(0, specs.size())) source += {name, ','};
  source += "):\n  " + std::regex_replace(body, std::regex("; |\n"), "\n  ") + "\n";
  TorchScriptSource model = saved(source, specs);
  model.keep_size_expressions = keep_size_expressions;
  return evaluator->capture(model);
}

TorchScriptSource GraphTest::saved(const std::string& source,
                                   const std::vector<std::string>& specs) {
  TorchScriptSource model{folder.path() / "model.pt", folder.path() / "inputs.pt"};
  evaluator->require({{"task", "script"}, {"text", source}, {"file", model.model}}, true);
  evaluator->save_inputs(inputs_from_specs(specs, 0), model.inputs);
  return model;
}

std::vector<std::string> GraphTest::devices_of_results(const std::string& source,
                                                       const std::vector<std::string>& specs,
                                                       const std::string& device) {
  TorchScriptSource model = saved(source, specs);
  model.device = device;
  return evaluator->require({{"task", "devices"}, {"source", model}}, true).at("devices");
}

Json GraphTest::results_of(const Graph& graph) {
  return evaluator->require(statement_request("results", graph, store), true).at("results");
}

Graph GraphTest::through_torchscript(const Graph& graph) {
  const TorchScriptSource model{folder.path() / "model.pt", folder.path() / "inputs.pt"};
  evaluator->save_torchscript(*evaluator->typed(graph), model.model);
  evaluator->save_inputs(graph, model.inputs);
  return evaluator->capture(model);
}

std::string GraphTest::text(Graph graph) {
  spell_readably(graph);
  const auto function = to_python(graph, store).function;
  return on_one_line(function.substr(function.find('\n')));
}

std::string GraphTest::inputs(const Graph& graph) {
  return on_one_line(to_python(graph, store).inputs);
}

Graph GraphTest::reduce(const Graph& start, const Fault& fault,
                        const std::vector<std::string>& passes, int jobs) {
  EXPECT_TRUE(fault(start));
  std::vector<Pass> chosen;
  std::ranges::copy_if(all_passes(), std::back_inserter(chosen), [&](const Pass& pass) {
    return passes.empty() || std::ranges::find(passes, pass.name) != passes.end();
  });
  FakeOracle oracle(fault);
  GraphChecker checker(oracle, store, jobs, {});
  auto result = GraphEngine(checker, tools, {}).reduce({start, {}}, chosen).test_case;
  checks = checker.count();
  return result;
}

}  // namespace torch_reduce::testing
