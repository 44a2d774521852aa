#pragma once

#include <atomic>
#include <semaphore>

#include "graph/evaluator.h"
#include "graph/torchscript_source.h"
#include "workers/fork_server.h"

namespace torch_reduce {

/// The PyTorch under test without its compiler. Each request goes to a worker that may die of it.
class EagerClient : public Evaluator {
 public:
  /// The setup file runs only for a graph that has ops of its own.
  EagerClient(const Workspace& workspace, ForkServer& server, fs::path setup,
              const Isolation& isolation, std::stop_token stop);

  Evaluation evaluate(const Graph& graph, const std::vector<Probe>& probes) override;

  // These throw Error when the worker fails.
  Json require(Json request, bool needs_setup = false);
  /// The calls that a TorchScript module makes, proven to give the module's own results.
  Graph capture(TorchScriptSource source);
  /// The calls that autograd makes for the graph's gradients, as a graph of their own.
  Graph backward_of(const Graph& graph);
  /// Writes those bases, on the CPU, as a tuple for `torch.load`.
  void save_bases(const std::vector<Base>& bases, const fs::path& file);
  /// Writes the function's arguments, with their layouts, as a tuple for `torch.load`.
  void save_inputs(const Graph& graph, const fs::path& file);
  void save_torchscript(Graph graph, const fs::path& file);
  /// For a plug-in's device, which only the setup file makes known.
  void always_run_setup() { always_needs_setup_ = true; }

 private:
  // Requests are short, and each worker holds a GPU context.
  static constexpr int kMostWorkers = 4;

  Reply ask(Json request, bool needs_setup);
  Evaluation run(const Graph& graph, const std::vector<Probe>& probes);

  const Store& store_;
  fs::path setup_;
  bool always_needs_setup_ = false;
  std::stop_token stop_;
  std::atomic<bool> has_met_bad_index_ = false;
  WorkerPool pool_;
  std::counting_semaphore<kMostWorkers> free_workers_{kMostWorkers};
};

/// For a task that makes the graph's arguments and its function, and writes that file.
Json file_request(const std::string& task, Graph graph, const Store& store, const fs::path& file);

}  // namespace torch_reduce
