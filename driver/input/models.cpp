#include "driver/input/models.h"

#include <algorithm>

#include "driver/input/program_verdict.h"
#include "graph/input_spec.h"
#include "graph/inputs.h"
#include "graph/serialise.h"
#include "minifier/editing/kept.h"
#include "oracles/candidate_text.h"
#include "session/options.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

Graph load_torchscript(const Options& options, WorkerSet& workers) {
  const auto settings = settings_of(options);
  const bool is_dynamic =
      std::ranges::count(settings, Setting{Setting::Scope::argument, "dynamic", "True"}) > 0;
  const TemporaryFolder folder(workers.workspace().scratch());
  Graph graph = workers.eager().capture({.model = options.source,
                                         .inputs = inputs_file(options, workers, folder),
                                         .device = workers.device(),
                                         .seed = options.seed,
                                         .keep_size_expressions = is_dynamic,
                                         // A user's own oracle expects the model's own outputs.
                                         .exposes_what_is_read = !has_own_oracle(options)});
  graph.settings = settings;
  return graph;
}

Capture capture_exported(const fs::path& file, const Options& options, WorkerSet& workers) {
  const TemporaryFolder folder(workers.workspace().scratch());
  const auto worker = workers.start_python_worker();
  const Json request = {{"task", "archive"},
                        {"source", file},
                        {"inputs", inputs_file(options, workers, folder)},
                        {"store", workers.workspace().store().folder()}};
  const Json answer = worker->ask(request, {}, workers.stop()).required();
  auto capture = answer.get<Capture>();
  if (!answer.at("dynamic").empty()) {
    capture.graph.settings = {{Setting::Scope::argument, "dynamic", "True"}};
  }
  return capture;
}

/// Its tensors lie beside it.
Capture read_capture(const fs::path& file, const Store& store) {
  auto capture = Json::parse(read_file(file)).get<Capture>();
  for (const auto& input : capture.inputs) {
    share_file(file.parent_path() / input.file, store.path(input.file));
  }
  return capture;
}

}  // namespace

ModelKind kind_of(const fs::path& source) {
  if (ending_of(source) == ".pt2") return ModelKind::exported;
  return ending_of(source) == ".capture" ? ModelKind::capture : ModelKind::torchscript;
}

fs::path inputs_file(const Options& options, WorkerSet& workers, const TemporaryFolder& folder) {
  if (!options.inputs.empty()) return options.inputs;
  if (options.input_specs.empty()) return {};
  const Graph inputs = inputs_from_specs(options.input_specs, options.seed);
  workers.eager().save_inputs(inputs, folder.path() / "inputs.pt");
  return folder.path() / "inputs.pt";
}

Graph load_model(const Options& options, WorkerSet& workers) {
  const ModelKind kind = kind_of(options.source);
  if (kind == ModelKind::torchscript) return load_torchscript(options, workers);
  if (kind == ModelKind::capture) {
    return accept_capture(read_capture(options.source, workers.workspace().store()), options,
                          workers);
  }
  return load_archive(options.source, options, workers);
}

Graph load_archive(const fs::path& file, const Options& options, WorkerSet& workers) {
  return accept_capture(capture_exported(file, options, workers), options, workers);
}

Graph accept_capture(Capture capture, const Options& options, WorkerSet& workers) {
  capture.graph.seed = options.seed;
  for (const auto& setting : settings_of(options)) {
    std::erase_if(capture.graph.settings,
                  [&](const Setting& own) { return own.name == setting.name; });
    capture.graph.settings.push_back(setting);
  }
  // Only torch.compile reads the Python of a kept call.
  if (replaces_compiler(options)) inline_kept_calls(capture.graph);
  Graph graph = assemble(std::move(capture), workers.workspace().store(), workers.eager());

  // A saved model goes to the default device. A live one is tested where it runs.
  const bool stays = options.device.empty() && kind_of(options.source) != ModelKind::exported;
  if (stays || device_of(graph) == workers.device()) return graph;
  if (auto moved = workers.eager().typed(moved_to(graph, workers.device()))) return *moved;
  throw Error("the model does not run on " + workers.device() + ". Choose another with --device.");
}

}  // namespace torch_reduce
