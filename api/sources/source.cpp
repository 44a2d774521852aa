#include "api/sources/source.h"

#include <fmt/format.h>

#include <algorithm>

#include "api/options.h"
#include "graph/input_spec.h"
#include "graph/inputs.h"
#include "graph/serialise.h"
#include "oracles/candidate_text.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// Has Python rewrite the inputs as the plain `torch.save` file that LibTorch reads.
fs::path converted_inputs(Workbench& bench, const TemporaryFolder& folder) {
  const Site& site = bench.site();
  const fs::path& inputs = bench.options().inputs;
  auto file = folder.path() / "inputs.pt";
  const auto run = run_command(
      site.python_command(site.installation().python, "capture.input_files", {inputs, file}),
      folder.path(), Seconds(600), bench.stop());
  if (run.succeeded()) return file;
  throw Error(
      fmt::format("cannot read the inputs {}: {}", inputs.string(), last_lines(run.output, 1)));
}

Program load_torchscript(Workbench& bench) {
  const Options& options = bench.options();
  const auto settings = settings_of(options);
  const bool is_dynamic =
      std::ranges::count(settings, Setting{Setting::Scope::argument, "dynamic", "True"}) > 0;
  TorchScriptSource source{options.source, options.inputs, options.input_specs,
                           options.device, options.seed,   is_dynamic};
  const TemporaryFolder folder(bench.site().scratch());
  // Python is slow to start, so it helps only where LibTorch has failed.
  for (bool has_setup_ops = false;;) {
    try {
      Program program = bench.native().capture(source);
      program.settings = settings;
      return program;
    } catch (const Error& problem) {
      if (problem.cause() == Cause::unreadable_inputs && source.inputs == options.inputs) {
        source.inputs = converted_inputs(bench, folder);
      } else if (problem.cause() == Cause::unknown_op && !options.setup.empty() &&
                 !std::exchange(has_setup_ops, true)) {
        bench.use_setup_ops();
      } else {
        throw;
      }
    }
  }
}

/// The inputs of `--inputs` or `--input` as a `torch.save` file; empty if there are none.
fs::path inputs_file(Workbench& bench, const TemporaryFolder& folder) {
  const Options& options = bench.options();
  if (!options.inputs.empty()) return converted_inputs(bench, folder);
  if (options.input_specs.empty()) return {};
  Program inputs{.seed = options.seed};
  for (const auto& spec : options.input_specs) {
    Base& base = inputs.bases.emplace_back(parse_input_spec(spec));
    base.id = static_cast<ValueId>(inputs.bases.size());
    base.device = "cpu";
    inputs.outputs.push_back(base.id);
  }
  bench.write_model_files(inputs, folder.path());
  return folder.path() / "inputs.pt";
}

Capture capture_exported(const fs::path& file, Workbench& bench) {
  const TemporaryFolder folder(bench.site().scratch());
  const auto worker = bench.start_python_worker();
  const Json request = {{"task", "archive"},
                        {"source", file},
                        {"inputs", inputs_file(bench, folder)},
                        {"store", bench.site().store().folder()}};
  const Json answer = worker->ask(request, {}, bench.stop()).required();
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

Program load_model(Workbench& bench) {
  const Options& options = bench.options();
  const SourceKind kind = kind_of(options.source);
  if (kind == SourceKind::torchscript) return load_torchscript(bench);
  if (kind == SourceKind::capture) {
    return accept_capture(read_capture(options.source, bench.site().store()), bench);
  }
  return load_archive(options.source, bench);
}

Program load_archive(const fs::path& file, Workbench& bench) {
  return accept_capture(capture_exported(file, bench), bench);
}

Program accept_capture(Capture capture, Workbench& bench) {
  const Options& options = bench.options();
  capture.program.seed = options.seed;
  for (const auto& setting : settings_of(options)) {
    std::erase_if(capture.program.settings,
                  [&](const Setting& own) { return own.name == setting.name; });
    capture.program.settings.push_back(setting);
  }
  bench.prepare_for(capture.program);
  Program program = assemble(std::move(capture), bench.site().store(), bench.native());

  // A saved model goes to the default device. A live one is tested where it runs.
  if (!bench.has_chosen_device() && kind_of(options.source) != SourceKind::exported) {
    bench.adopt(options.backend, device_of(program), options.grad);
  }
  if (device_of(program) == options.device) return program;
  if (auto moved = bench.native().typed(moved_to(program, options.device))) return *moved;
  throw Error("the model does not run on " + options.device + ". Choose another with --device.");
}

}  // namespace torch_reduce
