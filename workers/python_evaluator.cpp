#include "workers/python_evaluator.h"

#include "graph/python/printer.h"
#include "graph/serialise.h"

namespace torch_reduce {

Json describe_files(const std::vector<Base>& saved, const Store& store) {
  Json files = Json::array();
  for (const auto& base : saved) {
    files.push_back(
        {{"file", store.path(base.fill.file)}, {"dtype", base.dtype}, {"sizes", base.sizes}});
  }
  return files;
}

Evaluation evaluation_in(Reply reply) {
  if (reply.end == Reply::End::died) return {.failure = Evaluation::Failure{0, reply.problem}};
  return std::move(reply).required();
}

Evaluation PythonEvaluator::evaluate(const Program& program, const std::vector<Probe>& probes) {
  std::vector<Base> saved;
  const auto steps = to_python_steps(program, store_, saved);
  size_t end = probes.empty() ? program.calls.size() : 0;
  for (const Probe& probe : probes) end = std::max(end, probe.before_call);

  Json listed = Json::array();
  const auto add = [&](size_t call, const PythonStep& step, const std::vector<ValueId>& probed) {
    listed.push_back(
        {{"call", call}, {"code", step.code}, {"defines", step.defines}, {"probes", probed}});
  };
  add(0, steps[0], {});
  for (size_t call = 0; call <= end; ++call) {
    std::vector<ValueId> probed;
    for (const Probe& probe : probes) {
      if (probe.before_call == call) probed.push_back(probe.value);
    }
    add(call, call < end ? steps.at(call + 1) : PythonStep{}, probed);
  }
  std::string definitions;
  for (const auto& definition : program.definitions) definitions += definition.python + "\n";
  return evaluation_in(pool_.ask({{"task", "evaluate"},
                                  {"definitions", definitions},
                                  {"steps", listed},
                                  {"saved", describe_files(saved, store_)},
                                  {"store", store_.folder()}},
                                 stop_));
}

}  // namespace torch_reduce
