#pragma once

#include <array>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "torch_reduce/torch_reduce.h"
#include "workers/fork_server.h"

namespace torch_reduce {

/// What runs on one machine can share: scratch space, compiled kernels, and warm interpreters.
class ServerPool {
 public:
  ServerPool(const fs::path& cache, bool lasting_cache) : workspace_(cache, lasting_cache) {}

  [[nodiscard]] const Workspace& workspace() const { return workspace_; }
  /// Starts the server at the first call, and does not wait for it.
  ForkServer& server(const std::string& python, const std::string& warm_device,
                     const std::string& start_up = "");
  /// The same for the server that runs no compiler.
  ForkServer& eager_server(const std::string& python);
  /// One that is warm for Inductor on that device, or else a new one. Throws Error.
  ForkServer& server_for(const std::string& python, const std::string& device,
                         const std::stop_token& stop);

  struct Capacity {
    int jobs = 1;
    int64_t bytes = 0;      ///< What their workers leave on the device, for tensors.
    int spare_workers = 0;  ///< Idle ones that a GPU has ample room for.
    std::vector<int> gpus;  ///< The positions of those that the workers are spread over.

    /// A GPU has room for half as many workers again as there are jobs.
    [[nodiscard]] bool has_ample_room() const { return spare_workers * 2 >= jobs; }
  };
  /// With the jobs that the options ask for, or else as many as the cores and the memory allow that
  /// each hold that many bytes of tensors.
  static Capacity capacity(const std::string& device, const std::vector<Gpu>& gpus,
                           const Options& options, int64_t bytes_per_job);

 private:
  Workspace workspace_;
  std::recursive_mutex mutex_;
  std::map<std::array<std::string, 3>, std::unique_ptr<ForkServer>> servers_;
  std::map<std::string, std::unique_ptr<ForkServer>> eager_servers_;
  std::list<Process> bytecode_writers_;
};

}  // namespace torch_reduce
