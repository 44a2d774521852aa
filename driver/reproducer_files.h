#pragma once

#include "report/reproducer.h"
#include "session/worker_set.h"

namespace torch_reduce {

ReproducerStyle style_for(const Options& options);
/// The values of `dirties_memory`, the likelier to show that symptom first.
std::array<bool, 2> memory_to_try(const Symptom& symptom);

/// Writes the reproducer under that name, with the files that it needs. Returns its text.
std::string write_reproducer_files(const Failing& failing, const Target& target,
                                   const ReproducerStyle& style, const fs::path& file,
                                   WorkerSet& workers);

/// Writes model.pt and inputs.pt.
void write_model_files(const Graph& graph, const fs::path& folder, WorkerSet& workers);
/// Writes model.pt2, and inputs.pt if that is not there.
void write_exported_files(const Graph& graph, const fs::path& folder, WorkerSet& workers);

}  // namespace torch_reduce
