#include "api/crew.h"

#include <fmt/format.h>

#include "api/options.h"
#include "oracles/backend.h"
#include "workers/python_evaluator.h"

namespace torch_reduce {

Crew::Crew(Machine& machine, const Options& options, std::stop_token stop)
    : machine_(machine),
      python_(options.pythons.empty() ? "" : options.pythons.front()),
      setup_(options.setup),
      stop_(std::move(stop)),
      native_(machine.site(), stop_) {
  const auto backend = Backend::named(options.backend);
  if (!has_own_oracle(options)) {
    const auto device = options.device.empty() ? "auto" : options.device;
    server_ = &machine.server(python_, backend.builds_kernels ? device : "");
  }
  native_.set_fallback(std::make_unique<PythonEvaluator>([this] { return start_python_worker(); },
                                                         site().store(), stop_));
  // This also finds a LibTorch that no longer loads, before it can be taken for a missing device.
  const std::string by_default = has_cuda() ? "cuda" : "cpu";
  device_ = usual_name(options.device.empty() ? by_default : options.device);
  if (!options.reference_device.empty()) reference_device_ = usual_name(options.reference_device);
  if (reference_device_ == device_) {
    if (!backend.compiles) {
      throw Error(
          fmt::format("--backend {} compares two devices, but both are {}", backend.name, device_));
    }
    reference_device_.clear();
  }
  if (!options.sanitize.empty() && device_type(device_) != "cuda") {
    throw Error("--sanitize needs a CUDA device, not " + device_);
  }
}

std::string Crew::usual_name(const std::string& device) {
  if (device_type(device) == "cuda" && !has_cuda()) {
    throw Error(
        "no CUDA GPU is available to PyTorch here. Use --device cpu, or see torch-reduce doctor.");
  }
  try {
    return native_.describe(device).device;
  } catch (const Error& problem) {
    throw Error(fmt::format("cannot use the device '{}': {}", device, problem.what()));
  }
}

bool Crew::has_cuda() {
  return native_.describe("").has_cuda &&
         (python_.empty() || server_ == nullptr || server_->greeting(stop_).cuda_devices > 0);
}

ForkServer& Crew::server() {
  return server_ != nullptr ? *server_ : machine_.server(python_, "");
}

std::unique_ptr<Worker> Crew::start_python_worker() {
  server().greeting(stop_);
  return server().start_worker(setup_);
}

void Crew::use_setup_ops() {
  if (std::exchange(has_setup_ops_, true)) return;
  auto& own = machine_.server("", "");
  own.greeting(stop_);
  native_.host_in(own, setup_);
}

void Crew::prepare_for(const Program& program) {
  const auto is_custom = [](const Call& call) {
    return !call.op->is_aten() && !call.op->is_kept();
  };
  if (!setup_.empty() && python_.empty() && std::ranges::any_of(program.calls, is_custom)) {
    use_setup_ops();
  }
}

}  // namespace torch_reduce
