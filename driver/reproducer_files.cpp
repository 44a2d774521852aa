#include "driver/reproducer_files.h"

#include <algorithm>

#include "session/options.h"
#include "support/error.h"

namespace torch_reduce {
namespace {

void require_one_call(const Graph& graph) {
  if (graph.steps.exist()) throw Error("its fault takes more than one call");
}

}  // namespace

ReproducerStyle style_for(const Options& options) {
  return {.setup = options.setup, .timeout = timeout_of(options).count()};
}

std::array<bool, 2> memory_to_try(const Symptom& symptom) {
  // Results that are wrong and different in every run come from stale memory, not from a race.
  const bool is_stale =
      symptom.kind == Kind::nondeterministic && symptom.failing_runs == symptom.runs;
  return {is_stale, !is_stale};
}

std::string write_reproducer_files(const Failing& failing, const Target& target,
                                   const ReproducerStyle& style, const fs::path& file,
                                   WorkerSet& workers) {
  const auto folder = file.parent_path();
  const auto reproducer = write_reproducer(failing, target, style, workers.workspace());
  if (!reproducer.saved.empty()) workers.eager().save_bases(reproducer.saved, folder / style.data);
  for (const auto& companion : companion_files(style.setup, target.backend)) {
    write_file(folder / companion.filename(), read_file(companion));
  }
  write_file(file, reproducer.text);
  return reproducer.text;
}

void write_model_files(const Graph& graph, const fs::path& folder, WorkerSet& workers) {
  const auto kept =
      std::ranges::find_if(graph.calls, [](auto& call) { return call.op->is_kept(); });
  if (kept != graph.calls.end()) throw Error("it keeps a call of " + kept->op->base_name());
  require_one_call(graph);
  workers.eager().save_inputs(graph, folder / "inputs.pt");
  workers.eager().save_torchscript(graph, folder / "model.pt");
}

void write_exported_files(const Graph& graph, const fs::path& folder, WorkerSet& workers) {
  require_one_call(graph);
  workers.save_exported(graph, folder / "model.pt2");
  if (!fs::exists(folder / "inputs.pt")) workers.eager().save_inputs(graph, folder / "inputs.pt");
}

}  // namespace torch_reduce
