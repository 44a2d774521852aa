#pragma once

#include <mutex>
#include <optional>

#include "support/gpus.h"
#include "workers/isolation.h"
#include "workers/worker.h"
#include "workers/workspace.h"

namespace torch_reduce {

/// A Python process that pays once for importing PyTorch and warming its compiler, and forks
/// workers from that state.
class ForkServer {
 public:
  /// One that forks must not start CUDA, so it is not warmed on a GPU. Nor need it be for a chore.
  enum class Use : uint8_t { compiles, forks };

  struct Greeting {
    std::string version;
    std::vector<Gpu> gpus;
    Environment environment;  ///< Its own, for other processes of its interpreter.
  };

  /// Returns at once. `warm_device` is where Inductor will run: empty for nowhere, "auto" for
  /// CUDA if there is any; or it is a backend's file to warm up. Without one, its workers are those
  /// of an EagerClient. With `start_up`, that file is imported, and its function of that name gets
  /// these arguments, which are JSON.
  ForkServer(const Workspace& workspace, std::string python,
             const std::optional<std::string>& warm_device, const std::string& start_up = "");

  [[nodiscard]] const std::string& python() const { return python_; }
  /// Waits for the import. Throws Error if the interpreter cannot do it.
  Greeting greeting(const std::stop_token& stop);
  /// A worker that runs the setup file, if there is one, before anything else. An isolated one
  /// still writes to the scratch folder for real. It sees the GPU at position `gpu` as the first.
  std::unique_ptr<Worker> start_worker(const fs::path& setup, const Isolation& isolation,
                                       Use use = Use::compiles, int gpu = 0);
  /// What PyTorch's `collect_env` prints there; empty if that fails.
  std::string describe_environment(const std::stop_token& stop);

 private:
  const Workspace& workspace_;
  std::string python_;
  TemporaryFolder folder_;
  std::unique_ptr<Process> process_;
  Channel control_;
  std::mutex greeting_mutex_;
  std::optional<Greeting> greeting_;
};

}  // namespace torch_reduce
