#include "workers/eager_client.h"

#include <algorithm>

#include "graph/footprint.h"
#include "graph/inputs.h"
#include "graph/operand_shapes.h"
#include "graph/python/printer.h"
#include "graph/serialise.h"
#include "graph/size_expression.h"
#include "support/error.h"
#include "support/gpus.h"
#include "support/slot.h"
#include "support/text.h"
#include "workers/statement_request.h"

namespace torch_reduce {
namespace {

bool has_own_ops(const Graph& graph) {
  return std::ranges::any_of(graph.calls, [](const Call& call) { return !call.op->is_aten(); });
}

/// ATen has no one type of exception for it.
bool names_bad_index(const std::string& message) {
  return contains(message, "out of bounds") || contains(message, "out of range");
}

}  // namespace

EagerClient::EagerClient(const Workspace& workspace, ForkServer& server, fs::path setup,
                         const Isolation& isolation, std::stop_token stop)
    : store_(workspace.store()),
      setup_(std::move(setup)),
      stop_(std::move(stop)),
      pool_([this, &server, isolation] {
        server.greeting(stop_);
        return server.start_worker({}, isolation);
      }) {}

Reply EagerClient::ask(Json request, bool needs_setup) {
  request["store"] = store_.folder();
  if (needs_setup || always_needs_setup_) request["setup"] = setup_;
  const Slot slot(free_workers_, stop_);
  Reply reply = pool_.ask(request, stop_);
  if (reply.end == Reply::End::died) reply.problem = "in eager PyTorch, " + reply.problem;
  return reply;
}

Json EagerClient::require(Json request, bool needs_setup) {
  return ask(std::move(request), needs_setup).required();
}

Evaluation EagerClient::run(const Graph& graph, const std::vector<Probe>& probes) {
  Json request = statement_request("evaluate", graph, store_, probes);
  if (!graph.types.empty()) {
    const int64_t limit = most_bytes_after_edit(graph);
    // A GPU's inputs are made on the host, where its worker has no limit.
    if (input_bytes(graph) > limit) {
      return {.failure = Evaluation::Failure{0, "the edit makes its inputs too large", true}};
    }
    request["most_bytes"] = limit;
  }
  Reply reply = ask(std::move(request), has_own_ops(graph));
  // An op that kills its worker is a failure of the graph.
  if (reply.end == Reply::End::died) return {.failure = Evaluation::Failure{0, reply.problem}};
  return std::move(reply).required();
}

Evaluation EagerClient::evaluate(const Graph& graph, const std::vector<Probe>& probes) {
  // On a GPU a bad index costs a new process and context. Where edits make those, the CPU is asked.
  if (has_met_bad_index_ && probes.empty() && !graph.has_kept_calls()) {
    auto on_cpu = run(moved_to(graph, "cpu"), {});
    if (on_cpu.failure && names_bad_index(on_cpu.failure->message)) return on_cpu;
  }
  auto evaluation = run(graph, probes);
  if (evaluation.failure && may_be_of_other_process(evaluation.failure->message)) {
    evaluation = run(graph, probes);
  }
  if (evaluation.failure && contains(evaluation.failure->message, "device-side assert")) {
    has_met_bad_index_ = true;
  }
  const size_t end = evaluation.failure ? evaluation.failure->call : graph.calls.size();
  for (size_t i = 0; i < end; ++i) {
    if (operands_fit(graph.calls[i], evaluation.types)) continue;
    evaluation.failure = {
        i, "the shapes of the operands of " + graph.calls[i].op->name + " do not fit each other"};
    break;
  }
  return evaluation;
}

Graph EagerClient::capture(TorchScriptSource source) {
  bool needs_setup = false;
  for (const bool restore_numbers : {true, false}) {
    source.restore_numbers = restore_numbers;
    const Json request = {{"task", "capture"}, {"source", source}};
    Reply reply = ask(request, needs_setup);
    if (reply.cause == Cause::unknown_op) reply = ask(request, needs_setup = true);
    auto capture = std::move(reply).required().get<Capture>();
    capture.graph.seed = source.seed;
    Graph graph = assemble(std::move(capture), store_, *this);
    // Memory that nothing wrote has no right value to prove.
    if (std::ranges::any_of(graph.calls, &Call::allocates_without_writing)) return graph;
    Json comparison = statement_request("compare", graph, store_);
    comparison["source"] = source;
    if (require(std::move(comparison), needs_setup || has_own_ops(graph)).at("same") == true) {
      return graph;
    }
  }
  throw Error("the captured calls do not give the results of " + source.model +
              " itself, so nothing said about them would hold for the model");
}

Graph EagerClient::backward_of(const Graph& graph) {
  Json request = statement_request("backward", graph, store_);
  auto leaves = graph.inputs();
  std::erase_if(leaves, [&](ValueId input) { return !graph.differentiable.contains(input); });
  request.update({{"leaves", leaves}, {"seed", graph.seed}});
  auto capture = require(std::move(request), has_own_ops(graph)).get<Capture>();
  capture.graph.settings = graph.settings;
  capture.graph.seed = graph.seed;
  return assemble(std::move(capture), store_, *this);
}

void EagerClient::save_bases(const std::vector<Base>& bases, const fs::path& file) {
  require({{"task", "save_data"}, {"saved", describe_files(bases, store_)}, {"file", file}});
}

void EagerClient::save_inputs(const Graph& graph, const fs::path& file) {
  require(file_request("save_inputs", graph, store_, file));
}

void EagerClient::save_torchscript(Graph graph, const fs::path& file) {
  for (Call& call : graph.calls) {
    for (Argument& argument : call.arguments) {
      argument = fold_sizes(argument, [&](ValueId id) { return graph.type(id).sizes; });
    }
  }
  const Names names = name_values(graph);
  Json arguments = Json::array();
  for (const ValueId input : graph.inputs()) arguments.push_back({input, names.at(input)});
  require(
      {{"task", "save_torchscript"}, {"graph", graph}, {"arguments", arguments}, {"file", file}},
      has_own_ops(graph));
}

Json file_request(const std::string& task, Graph graph, const Store& store, const fs::path& file) {
  graph.settings.clear();  // Marks for Dynamo would be saved with the tensors.
  const PythonText text = to_python(graph, store);
  return {{"task", task},
          {"function", text.imports + text.function},
          {"inputs", text.inputs},
          {"arguments", text.arguments},
          {"saved", describe_files(text.saved, store)},
          {"file", file}};
}

}  // namespace torch_reduce
