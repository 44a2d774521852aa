#pragma once

#include "minifier/pass.h"
#include "session/server_pool.h"
#include "torch_reduce/torch_reduce.h"
#include "workers/eager_client.h"

namespace torch_reduce {

/// The workers of one run, and the devices that they use.
class WorkerSet {
 public:
  /// Waits for the import of PyTorch. Throws Error if that fails, or if a device is not there.
  /// The graphs `of_program` may hold code of the user's that does more than compute.
  WorkerSet(ServerPool& servers, const Options& options, bool of_program, std::stop_token stop);
  /// Starts the servers that it will need, and returns at once: the compiler's, if there is one.
  static ForkServer* start_servers(ServerPool& servers, const Options& options);

  [[nodiscard]] const Workspace& workspace() const { return servers_.workspace(); }
  [[nodiscard]] const std::stop_token& stop() const { return stop_; }
  /// That of its workers.
  [[nodiscard]] const Isolation& isolation() const { return isolation_; }
  /// For a run of a reproducer. Throws Error if there is none to be had.
  [[nodiscard]] Isolation isolation_for_edits() const {
    return Isolation::for_edits(workspace(), unconfined_);
  }
  /// Throws Error if the workers would run the user's own code, and cannot be isolated.
  void require_isolation_for(const Graph& graph, bool has_own_backend) const {
    if (of_program_ && (has_own_backend || !graph.definitions.empty()))
      std::ignore = isolation_for_edits();
  }
  [[nodiscard]] EagerClient& eager() { return eager_; }
  [[nodiscard]] Toolkit tools() { return {eager_, workspace().store()}; }

  /// For the compiler under test. It starts at the first call, if the user has their own oracle.
  ForkServer& server();
  /// Another, which warms up the compiler for the CPU.
  ForkServer& server_for_cpu() { return servers_.server(python_, "cpu"); }
  /// One of the first one's workers, after the setup file.
  [[nodiscard]] std::unique_ptr<Worker> start_python_worker();
  /// Writes an archive of `torch.export`. Throws Error if that refuses the graph.
  void save_exported(const Graph& graph, const fs::path& file);

  [[nodiscard]] const std::string& pytorch() const { return greeting_.version; }
  [[nodiscard]] bool has_cuda() const { return !greeting_.gpus.empty(); }
  [[nodiscard]] const std::vector<Gpu>& gpus() const { return greeting_.gpus; }
  /// The one that the user named, or the default.
  [[nodiscard]] const std::string& device() const { return device_; }
  /// Empty if it is the same.
  [[nodiscard]] const std::string& reference_device() const { return reference_device_; }

 private:
  std::string usual_name(const std::string& device);

  ServerPool& servers_;
  std::string python_;
  fs::path setup_;
  bool unconfined_;
  bool of_program_;
  Isolation isolation_;
  std::stop_token stop_;
  ForkServer* server_;
  ForkServer::Greeting greeting_;
  EagerClient eager_;
  std::string device_;
  std::string reference_device_;
};

}  // namespace torch_reduce
