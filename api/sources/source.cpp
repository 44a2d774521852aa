#include "api/sources/source.h"

#include <algorithm>

#include "api/options.h"
#include "api/sources/program_verdict.h"
#include "graph/input_spec.h"
#include "graph/inputs.h"
#include "graph/serialise.h"
#include "minifier/editing/kept.h"
#include "oracles/candidate_text.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// The inputs of `--inputs` or `--input` as a file; empty if there are none.
fs::path inputs_file(const Options& options, Crew& crew, const TemporaryFolder& folder) {
  if (!options.inputs.empty()) return options.inputs;
  if (options.input_specs.empty()) return {};
  const Program inputs = inputs_from_specs(options.input_specs, options.seed);
  crew.eager().save_inputs(inputs, folder.path() / "inputs.pt");
  return folder.path() / "inputs.pt";
}

Program load_torchscript(const Options& options, Crew& crew) {
  const auto settings = settings_of(options);
  const bool is_dynamic =
      std::ranges::count(settings, Setting{Setting::Scope::argument, "dynamic", "True"}) > 0;
  const TemporaryFolder folder(crew.site().scratch());
  Program program = crew.eager().capture({.model = options.source,
                                          .inputs = inputs_file(options, crew, folder),
                                          .device = crew.device(),
                                          .seed = options.seed,
                                          .keep_size_expressions = is_dynamic,
                                          // A user's own oracle expects the model's own outputs.
                                          .exposes_what_is_read = !has_own_oracle(options)});
  program.settings = settings;
  return program;
}

Capture capture_exported(const fs::path& file, const Options& options, Crew& crew) {
  const TemporaryFolder folder(crew.site().scratch());
  const auto worker = crew.start_python_worker();
  const Json request = {{"task", "archive"},
                        {"source", file},
                        {"inputs", inputs_file(options, crew, folder)},
                        {"store", crew.site().store().folder()}};
  const Json answer = worker->ask(request, {}, crew.stop()).required();
  auto capture = answer.get<Capture>();
  if (!answer.at("dynamic").empty()) {
    capture.program.settings = {{Setting::Scope::argument, "dynamic", "True"}};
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

SourceKind kind_of(const fs::path& source) {
  if (ending_of(source) == ".pt2") return SourceKind::exported;
  return ending_of(source) == ".capture" ? SourceKind::capture : SourceKind::torchscript;
}

Program load_model(const Options& options, Crew& crew) {
  const SourceKind kind = kind_of(options.source);
  if (kind == SourceKind::torchscript) return load_torchscript(options, crew);
  if (kind == SourceKind::capture) {
    return accept_capture(read_capture(options.source, crew.site().store()), options, crew);
  }
  return load_archive(options.source, options, crew);
}

Program load_archive(const fs::path& file, const Options& options, Crew& crew) {
  return accept_capture(capture_exported(file, options, crew), options, crew);
}

Program accept_capture(Capture capture, const Options& options, Crew& crew) {
  capture.program.seed = options.seed;
  for (const auto& setting : settings_of(options)) {
    std::erase_if(capture.program.settings,
                  [&](const Setting& own) { return own.name == setting.name; });
    capture.program.settings.push_back(setting);
  }
  // Only torch.compile reads the Python of a kept call.
  if (replaces_compiler(options)) inline_kept_calls(capture.program);
  Program program = assemble(std::move(capture), crew.site().store(), crew.eager());

  // A saved model goes to the default device. A live one is tested where it runs.
  const bool stays = options.device.empty() && kind_of(options.source) != SourceKind::exported;
  if (stays || device_of(program) == crew.device()) return program;
  if (auto moved = crew.eager().typed(moved_to(program, crew.device()))) return *moved;
  throw Error("the model does not run on " + crew.device() + ". Choose another with --device.");
}

}  // namespace torch_reduce
