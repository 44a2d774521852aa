#pragma once

#include "graph/evaluator.h"
#include "session/worker_set.h"

namespace torch_reduce {

enum class ModelKind : uint8_t {
  torchscript,
  exported,
  capture,  ///< What the Python library records in its caller's process.
};

ModelKind kind_of(const fs::path& source);

/// The inputs of `--inputs` or `--input` as a file; empty if there are none.
fs::path inputs_file(const Options& options, WorkerSet& workers, const TemporaryFolder& folder);

/// The model of `options.source`, which is no script, as a typed program. Throws Error.
Graph load_model(const Options& options, WorkerSet& workers);

/// An archive of torch.export that a program has written. Throws Error.
Graph load_archive(const fs::path& file, const Options& options, WorkerSet& workers);

/// A capture made in Python as a typed program: on the device that the user named, if any, and
/// with their compile options in place of its own. Throws Error.
Graph accept_capture(Capture capture, const Options& options, WorkerSet& workers);

}  // namespace torch_reduce
