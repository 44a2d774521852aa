#pragma once

#include "minifier/graph_form.h"
#include "session/worker_set.h"

namespace torch_reduce {

constexpr const char* kCppReproducer = "repro.cpp";

/// It reads model.pt, inputs.pt and expected.pt.
std::string cpp_reproducer(const Failing& failing, const Target& target,
                           const Installation& installation);

/// Builds that text with the CMakeLists.txt of `folder`, elsewhere, and runs it in `folder`.
/// Throws Error unless it shows the fault.
void require_failure_in_cpp(const std::string& text, const Symptom& symptom, const fs::path& folder,
                            Seconds timeout, WorkerSet& workers);

}  // namespace torch_reduce
