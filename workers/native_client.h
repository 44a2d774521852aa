#pragma once

#include <atomic>
#include <semaphore>
#include <set>

#include "graph/evaluator.h"
#include "graph/torchscript_source.h"
#include "workers/fork_server.h"

namespace torch_reduce {

/// LibTorch, at arm's length: each request goes to a native worker that may die of it.
class NativeClient : public Evaluator {
 public:
  struct Machine {
    std::string version;
    bool has_cuda = false;
    std::string device;  ///< The one asked about, in its usual spelling.
  };

  NativeClient(const Site& site, std::stop_token stop);

  /// From now on the workers run inside Python, after the setup file, so that they know its ops.
  /// The server's PyTorch must be the one that this build links to.
  void host_in(ForkServer& server, const fs::path& setup);

  /// A program with an op that this LibTorch lacks goes to the fallback.
  Evaluation evaluate(const Program& program, const std::vector<Probe>& probes) override;
  void set_fallback(std::unique_ptr<Evaluator> fallback) { fallback_ = std::move(fallback); }

  // These throw Error when the worker fails.
  Machine describe(const std::string& device);
  Program capture(const TorchScriptSource& source);
  Program backward_of(const Program& program);
  /// Writes `saved` as the file `data`, and if asked model.pt and inputs.pt, into the folder.
  void save(const Program& program, const std::vector<Base>& saved, const fs::path& folder,
            const std::string& data, bool with_model);

 private:
  // Requests are short, and each worker holds a GPU context.
  static constexpr int kMostWorkers = 4;

  [[nodiscard]] std::unique_ptr<Worker> start_worker() const;
  Reply ask(const Json& request);
  Json require(const Json& request) { return ask(request).required(); }
  /// As far as evaluations have shown.
  [[nodiscard]] bool knows_ops_of(const Program& program) const;

  const Site& site_;
  std::stop_token stop_;
  ForkServer* host_ = nullptr;
  fs::path setup_;
  std::unique_ptr<Evaluator> fallback_;
  std::atomic<bool> has_met_bad_index_ = false;
  mutable std::mutex unknown_mutex_;
  std::set<std::string> unknown_ops_;
  WorkerPool pool_;
  std::counting_semaphore<kMostWorkers> free_workers_{kMostWorkers};
};

}  // namespace torch_reduce
