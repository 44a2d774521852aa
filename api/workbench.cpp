#include "api/workbench.h"

#include <fmt/format.h>

#include "api/options.h"
#include "oracles/candidate_text.h"
#include "oracles/file_oracle.h"
#include "support/error.h"
#include "workers/python_evaluator.h"

namespace torch_reduce {
namespace {

bool needs_python(const Options& options) {
  return !options.predicate && options.test.empty();
}

}  // namespace

Workbench::Workbench(Machine& machine, Options options, std::stop_token stop)
    : machine_(machine),
      options_(std::move(options)),
      has_chosen_device_(!options_.device.empty()),
      stop_(std::move(stop)),
      native_(machine.site(), stop_) {
  if (needs_python(options_)) {
    const auto device = options_.device.empty() ? "auto" : options_.device;
    server_ =
        &machine.server(python(), Backend::named(options_.backend).builds_kernels ? device : "");
  }
  settle_devices();
  native_.set_fallback(std::make_unique<PythonEvaluator>([this] { return start_python_worker(); },
                                                         site().store(), stop_));
  const Seconds timeout(options_.timeout.value_or(kDefaultTimeout));
  compiler_oracle_ = std::make_unique<CompilerOracle>(
      site(), machine.server(python(), options_.backend == "inductor" ? options_.device : ""),
      options_.setup);
  compiler_oracle_->set_timeout(timeout);

  FileOracle::StillFails still_fails;
  if (options_.predicate) {
    still_fails = [this](const fs::path& folder, auto&) { return options_.predicate(folder); };
  } else if (!options_.test.empty()) {
    still_fails = shell_test(site(), options_.test, fs::current_path(), timeout);
  } else {
    return;
  }
  const auto write = [this](const Program& program, const fs::path& folder) {
    write_model_files(program, folder);
    write_reproducer_files({program, {.kind = Kind::custom}}, reproducer_style(),
                           folder / "repro.py");
  };
  own_oracle_ = std::make_unique<FileOracle>(site(), write, still_fails);
}

void Workbench::settle_devices() {
  // This also finds a LibTorch that no longer loads, before it can be taken for a missing device.
  const bool has_cuda = native_.describe("").has_cuda;
  if (options_.device.empty()) {
    const bool in_python = server_ != nullptr && !options_.pythons.empty();
    const bool usable = has_cuda && (!in_python || server_->greeting(stop_).cuda_devices > 0);
    options_.device = usable ? "cuda" : "cpu";
  }
  for (std::string* device : {&options_.device, &options_.reference_device}) {
    if (device->empty()) continue;
    if (device_type(*device) == "cuda" && !has_cuda) {
      throw Error(
          "no CUDA GPU is available to PyTorch here. Use --device cpu, or see "
          "torch-reduce doctor.");
    }
    try {
      *device = native_.describe(*device).device;
    } catch (const Error& problem) {
      throw Error(fmt::format("cannot use the device '{}': {}", *device, problem.what()));
    }
  }
  if (options_.reference_device == options_.device) {
    if (options_.backend == "none") {
      throw Error("--backend none compares two devices, but both are " + options_.device);
    }
    options_.reference_device.clear();
  }
  if (!options_.sanitize.empty() && device_type(options_.device) != "cuda") {
    throw Error("--sanitize needs a CUDA device, not " + options_.device);
  }
}

std::string Workbench::python() const {
  return options_.pythons.empty() ? site().installation().python : options_.pythons.front();
}

std::string Workbench::pytorch_version() {
  return server_ != nullptr ? server_->greeting(stop_).version : native_.describe("").version;
}

std::string Workbench::other_device() {
  if (options_.device != "cpu") return "cpu";
  const bool usable = native_.describe("").has_cuda &&
                      (server_ == nullptr || server_->greeting(stop_).cuda_devices > 0);
  return usable ? "cuda" : "";
}

void Workbench::use_setup_ops() {
  if (std::exchange(has_setup_ops_, true)) return;
  auto& server = machine_.server(site().installation().python, "");
  server.greeting(stop_);
  native_.host_in(server, options_.setup);
}

void Workbench::prepare_for(const Program& program) {
  const auto is_custom = [](const Call& call) { return !call.op->is_aten(); };
  if (!options_.setup.empty() && options_.pythons.empty() &&
      std::ranges::any_of(program.calls, is_custom)) {
    use_setup_ops();
  }
}

std::unique_ptr<Worker> Workbench::start_python_worker() {
  ForkServer& server = server_ != nullptr ? *server_ : machine_.server(python(), "");
  server.greeting(stop_);
  return server.start_worker(options_.setup);
}

void Workbench::adopt(const std::string& backend, const std::string& device, bool grad) {
  options_.backend = backend;
  options_.device = device;
  options_.grad = grad;
}

ReproducerStyle Workbench::reproducer_style() const {
  return {.setup = options_.setup.filename(), .timeout = compiler_oracle_->timeout().count()};
}

std::string Workbench::write_reproducer_files(const Failing& failing, const ReproducerStyle& style,
                                              const fs::path& file) {
  const auto folder = file.parent_path();
  const auto reproducer = write_reproducer(failing, target_of(options_), style, site());
  if (!reproducer.saved.empty()) {
    native_.save(failing.program, reproducer.saved, folder, style.data, /*with_model=*/false);
  }
  for (const auto& companion : companion_files(options_)) {
    write_file(folder / companion.filename(), read_file(companion));
  }
  write_file(file, reproducer.text);
  return reproducer.text;
}

void Workbench::write_model_files(const Program& program, const fs::path& folder) {
  native_.save(program, {}, folder, "", /*with_model=*/true);
}

}  // namespace torch_reduce
