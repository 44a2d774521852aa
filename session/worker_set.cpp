#include "session/worker_set.h"

#include <fmt/format.h>

#include "oracles/backend.h"
#include "report/run_folder.h"
#include "session/options.h"
#include "support/resources.h"

namespace torch_reduce {
namespace {

/// Where the machine has none, only graphs of PyTorch's own ops are taken.
Isolation isolation_for_graphs(const Workspace& workspace, const Options& options) {
  if (!workspace.obstacle_to_isolation().empty()) return {};
  const fs::path& output = fs::is_directory(options.source) ? options.source : options.output;
  return Isolation::for_edits(workspace, options.unconfined).sharing(RunFolder::staging_in(output));
}

}  // namespace

WorkerSet::WorkerSet(ServerPool& servers, const Options& options, bool of_program,
                     std::stop_token stop)
    : servers_(servers),
      python_(python_of(options, servers.workspace().installation())),
      setup_(options.setup),
      unconfined_(options.unconfined),
      of_program_(of_program),
      isolation_(of_program ? isolation_for_graphs(servers.workspace(), options) : Isolation()),
      stop_(std::move(stop)),
      server_(start_servers(servers, options)),
      greeting_(servers.eager_server(python_).greeting(stop_)),
      eager_(servers.workspace(), servers.eager_server(python_), setup_, isolation_, stop_) {
  const auto backend = Backend::named(options.backend);
  device_ = has_cuda() ? "cuda" : "cpu";
  if (!options.device.empty()) device_ = usual_name(options.device);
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

ForkServer* WorkerSet::start_servers(ServerPool& servers, const Options& options) {
  const auto python = python_of(options, servers.workspace().installation());
  servers.eager_server(python);
  if (has_own_oracle(options)) return nullptr;
  const auto backend = Backend::named(options.backend);
  if (!backend.beside.empty()) {
    return &servers.server(python, backend.beside.front(),
                           to_text(Json::array({options.libtorch})));
  }
  const auto device = options.device.empty() ? "auto" : options.device;
  if (!backend.builds_kernels) return &servers.server(python, backend.warm_up.string());
  ForkServer& server = servers.server(python, device);
  // An explanation on a GPU tries the CPU too, whose compiler takes longest to start.
  const int64_t jobs = options.jobs > 0 ? options.jobs : Resources::of_this_process().cores / 2;
  if (options.explain && jobs >= search::kLeastJobsToSpare && device != "cpu" &&
      !Nvml().free_bytes_of_cards().empty()) {
    servers.server(python, "cpu");
  }
  return &server;
}

std::string WorkerSet::usual_name(const std::string& device) {
  if (device_type(device) == "cuda" && !has_cuda()) {
    throw Error(
        "no CUDA GPU is available to PyTorch here. Use --device cpu, or see torch-reduce doctor.");
  }
  if (device == "cpu" || device == "cuda") return device;
  if (device_type(device) != "cuda" && device_type(device) != "cpu") eager_.always_run_setup();
  try {
    return eager_.require({{"task", "device"}, {"device", device}}).at("device");
  } catch (const Error& problem) {
    throw Error(fmt::format("cannot use the device '{}': {}", device, problem.what()));
  }
}

ForkServer& WorkerSet::server() {
  return server_ != nullptr ? *server_ : servers_.server(python_, "");
}

std::unique_ptr<Worker> WorkerSet::start_python_worker() {
  server().greeting(stop_);
  return server().start_worker(setup_, isolation_, ForkServer::Use::forks);
}

void WorkerSet::save_exported(const Graph& graph, const fs::path& file) {
  Json request = file_request("save_exported", graph, workspace().store(), file);
  if (server_ == nullptr) {
    eager_.require(std::move(request), /*needs_setup=*/true);
  } else {  // That one has imported Dynamo already, which takes seconds.
    start_python_worker()->ask(request, {}, stop_).required();
  }
}

}  // namespace torch_reduce
