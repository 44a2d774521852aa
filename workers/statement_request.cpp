#include "workers/statement_request.h"

#include "graph/footprint.h"
#include "graph/python/printer.h"
#include "graph/serialise.h"

namespace torch_reduce {
namespace {

/// Types may be stale, so the bases and the arguments tell.
std::string device_in_use(const Graph& graph) {
  std::string device = "cpu";
  for (const Base& base : graph.bases) {
    if (base.device != "cpu") return base.device;
  }
  for (const Call& call : graph.calls) {
    for (const Argument& argument : call.arguments) {
      const auto* named = argument.as<Constant>();
      if (named != nullptr && named->kind == Constant::Kind::device && named->name != "cpu") {
        device = named->name;
      }
    }
  }
  return device;
}

/// Large weights are loaded for their first use, and every value goes after its last.
Json schedule(const Graph& graph, const PythonStatements& statements,
              const std::vector<Probe>& probes) {
  size_t end = probes.empty() ? graph.calls.size() : 0;
  for (const Probe& probe : probes) end = std::max(end, probe.before_call);
  std::vector<std::vector<ValueId>> probed(end + 1);
  for (const Probe& probe : probes) probed[probe.before_call].push_back(probe.value);
  auto used = probed;
  std::map<ValueId, size_t> last_use;
  for (size_t call = 0; call <= end; ++call) {
    const auto operands = call < end ? graph.calls[call].operands() : graph.outputs;
    if (call < end || probes.empty()) std::ranges::copy(operands, std::back_inserter(used[call]));
    for (const ValueId value : used[call]) last_use[value] = call;
  }

  Json listed = Json::array();
  const auto add = [&](size_t call, const PythonStatement& statement) -> Json& {
    return listed.emplace_back(
        Json{{"call", call}, {"code", statement.code}, {"defines", statement.defines}});
  };
  const PythonStatement seeding{"seed(" + std::to_string(graph.seed) + ")"};
  std::map<ValueId, const PythonStatement*> unloaded;
  add(0, seeding);
  for (size_t i = 0; i < graph.bases.size(); ++i) {
    if (is_loaded_late(graph.bases[i]) && last_use.contains(graph.bases[i].id)) {
      unloaded[graph.bases[i].id] = &statements.bases[i];
    } else {
      add(0, statements.bases[i]);
    }
  }
  for (size_t call = 0; call <= end; ++call) {
    if (call == graph.first_op()) add(call, seeding);
    std::set<ValueId> freed;
    for (const ValueId value : used[call]) {
      if (const auto base = unloaded.extract(value)) add(call, *base.mapped());
      if (last_use[value] == call && call >= graph.first_op()) freed.insert(value);
    }
    add(call, call < end ? statements.calls[call] : PythonStatement{})
        .update({{"probes", probed[call]}, {"frees", freed}});
  }
  return listed;
}

}  // namespace

Json describe_files(const std::vector<Base>& saved, const Store& store) {
  Json files = Json::array();
  for (const auto& base : saved) {
    files.push_back({{"file", store.path(base.fill.file)},
                     {"dtype", base.dtype},
                     {"sizes", base.sizes},
                     {"device", base.device}});
  }
  return files;
}

Json statement_request(const std::string& task, const Graph& graph, const Store& store,
                       const std::vector<Probe>& probes) {
  const PythonStatements statements = to_python_statements(graph, store);
  std::string definitions;
  for (const auto& definition : graph.definitions) definitions += definition.python + "\n";
  return {{"task", task},
          {"definitions", definitions},
          {"statements", schedule(graph, statements, probes)},
          {"outputs", graph.outputs},
          {"device", device_in_use(graph)},
          {"saved", describe_files(statements.saved, store)}};
}

}  // namespace torch_reduce
