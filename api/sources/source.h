#pragma once

#include "api/crew.h"
#include "graph/evaluator.h"

namespace torch_reduce {

enum class SourceKind : uint8_t {
  torchscript,
  exported,
  capture,  ///< What the Python library records in its caller's process.
};

SourceKind kind_of(const fs::path& source);

/// The model of `options.source`, which is no script, as a typed program. Throws Error.
Program load_model(const Options& options, Crew& crew);

/// An archive of torch.export that a program has written. Throws Error.
Program load_archive(const fs::path& file, const Options& options, Crew& crew);

/// A capture made in Python as a typed program: on the device that the user named, if any, and
/// with their compile options in place of its own. Throws Error.
Program accept_capture(Capture capture, const Options& options, Crew& crew);

}  // namespace torch_reduce
