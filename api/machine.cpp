#include "api/machine.h"

#include <uv.h>

#include <algorithm>

#include "graph/program.h"

namespace torch_reduce {
namespace {

constexpr int64_t kMebibyte = 1 << 20;
// A worker with its compiler, and on a GPU its context.
constexpr int64_t kHostBytesPerJob = 1500 * kMebibyte;
constexpr int64_t kGpuBytesPerJob = 1200 * kMebibyte;
// Inputs, results of several runs, and the fp64 run that judges them.
constexpr int64_t kCopiesPerJob = 4;
// The search is mostly a chain, so more speculation than this is wasted.
constexpr int64_t kMostJobs = 12;

int64_t free_host_bytes() {
  const auto free = uv_get_free_memory();
  const auto allowed = uv_get_constrained_memory();
  return static_cast<int64_t>(allowed == 0 ? free : std::min(free, allowed));
}

}  // namespace

ForkServer& Machine::server(const std::string& python, const std::string& warm_device) {
  if (python.empty()) return server(site_.installation().python, warm_device);
  auto& server = servers_[{python, warm_device}];
  if (!server) server = std::make_unique<ForkServer>(site_, python, warm_device);
  return *server;
}

ForkServer& Machine::server_for(const std::string& python, const std::string& device,
                                const std::stop_token& stop) {
  if (python.empty()) return server_for(site_.installation().python, device, stop);
  if (const auto any = servers_.find({python, "auto"}); any != servers_.end()) {
    if ((any->second->greeting(stop).cuda_devices > 0) == (device != "cpu")) return *any->second;
  }
  return server(python, device);
}

int Machine::affordable_jobs(const std::string& device, int64_t model_bytes,
                             const std::stop_token& stop) const {
  const int64_t data = kCopiesPerJob * model_bytes;
  int64_t jobs = std::min({kMostJobs, static_cast<int64_t>(uv_available_parallelism()),
                           free_host_bytes() / (kHostBytesPerJob + data)});
  if (device_type(device) == "cuda") {
    const auto index = device == "cuda" ? "0" : device.substr(device.find(':') + 1);
    const Command query{
        {"nvidia-smi", "--query-gpu=memory.free", "--format=csv,noheader,nounits", "-i", index}};
    if (const auto run = run_command(query, site_.scratch(), Seconds(20), stop); run.succeeded()) {
      const int64_t free = std::strtoll(run.output.c_str(), nullptr, 10) * kMebibyte;
      // One share is for the native workers.
      jobs = std::min(jobs, (free / (kGpuBytesPerJob + data)) - 1);
    }
  }
  return static_cast<int>(std::max<int64_t>(jobs, 1));
}

}  // namespace torch_reduce
