#pragma once

#include <map>
#include <memory>

#include "workers/fork_server.h"

namespace torch_reduce {

/// What runs on one machine can share: scratch space, compiled kernels, and warm interpreters.
class Machine {
 public:
  explicit Machine(const fs::path& cache) : site_(cache) {}

  [[nodiscard]] const Site& site() const { return site_; }
  /// Starts the server at the first call, and does not wait for it. An empty `python` is the
  /// installation's own.
  ForkServer& server(const std::string& python, const std::string& warm_device);
  /// One that is warm for Inductor on that device, or else a new one. Throws Error.
  ForkServer& server_for(const std::string& python, const std::string& device,
                         const std::stop_token& stop);
  /// As many as cores, memory and free GPU memory allow, for a model whose tensors take that
  /// many bytes.
  [[nodiscard]] int affordable_jobs(const std::string& device, int64_t model_bytes,
                                    const std::stop_token& stop) const;

 private:
  Site site_;
  std::map<std::pair<std::string, std::string>, std::unique_ptr<ForkServer>> servers_;
};

struct Workers {
  explicit Workers(const fs::path& cache) : machine(cache) {}

  Machine machine;
  std::mutex in_use;
};

}  // namespace torch_reduce
