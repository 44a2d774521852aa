#include "session/server_pool.h"

#include <algorithm>

#include "graph/graph.h"
#include "support/resources.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr int64_t kMebibyte = 1 << 20;
// A worker with its compiler, and on a GPU its context.
constexpr int64_t kHostBytesPerJob = 1500 * kMebibyte;
constexpr int64_t kGpuBytesPerJob = 1200 * kMebibyte;
// The search is mostly a chain, so more speculation than this is wasted.
constexpr int64_t kMostJobs = 12;
// For three servers and the user's program.
constexpr int64_t kCoresForImports = 4;

std::optional<int64_t> free_gpu_bytes(const std::string& device, const std::vector<Gpu>& gpus) {
  if (device_type(device) != "cuda") return std::nullopt;
  const size_t colon = device.find(':');
  const size_t index = colon == std::string::npos ? 0 : std::stoul(device.substr(colon + 1));
  return index < gpus.size() ? std::optional(free_bytes_of(gpus[index])) : std::nullopt;
}

}  // namespace

ForkServer& ServerPool::server(const std::string& python, const std::string& warm_device,
                               const std::string& start_up) {
  const std::scoped_lock lock(mutex_);
  auto& server = servers_[{python, warm_device, start_up}];
  if (!server) server = std::make_unique<ForkServer>(workspace_, python, warm_device, start_up);
  return *server;
}

ForkServer& ServerPool::eager_server(const std::string& python) {
  const std::scoped_lock lock(mutex_);
  auto& server = eager_servers_[python];
  if (server) return *server;
  server = std::make_unique<ForkServer>(workspace_, python, std::nullopt);
  if (const int64_t idle = Resources::of_this_process().cores - kCoresForImports; idle > 1) {
    const auto cores = std::to_string(std::min(idle, kMostJobs));
    bytecode_writers_.emplace_back(workspace_.python_command(python, "common.bytecode", {cores}),
                                   "/dev/null");
  }
  return *server;
}

ForkServer& ServerPool::server_for(const std::string& python, const std::string& device,
                                   const std::stop_token& stop) {
  const std::scoped_lock lock(mutex_);
  if (const auto any = servers_.find({python, "auto", ""}); any != servers_.end()) {
    if (any->second->greeting(stop).gpus.empty() == (device == "cpu")) return *any->second;
  }
  return server(python, device);
}

ServerPool::Capacity ServerPool::capacity(const std::string& device, const std::vector<Gpu>& gpus,
                                          const Options& options, int64_t bytes_per_job) {
  const Resources host = Resources::of_this_process();
  const auto gpu = free_gpu_bytes(device, gpus);
  const int64_t free = gpu.value_or(host.free_bytes);
  const int64_t per_worker = gpu ? kGpuBytesPerJob : kHostBytesPerJob;
  // On a GPU, one share is for the eager workers.
  const int64_t affordable = std::min({kMostJobs, host.cores, host.free_bytes / kHostBytesPerJob,
                                       (free / (per_worker + bytes_per_job)) - (gpu ? 1 : 0)});
  const int jobs =
      options.jobs > 0 ? options.jobs : static_cast<int>(std::max<int64_t>(affordable, 1));
  const int64_t room = std::min(host.free_bytes / kHostBytesPerJob, free / per_worker) / 2;
  const auto spares = gpu ? std::clamp<int64_t>(room - jobs, 0, (jobs + 1) / 2) : 0;
  // A user who names a GPU by its number means that one.
  const bool is_any_gpu = device == "cuda" && !contains(options.device, ":");
  return {jobs, free - (jobs * per_worker), static_cast<int>(spares),
          is_any_gpu ? stand_ins_for_first(gpus) : std::vector<int>()};
}

}  // namespace torch_reduce
