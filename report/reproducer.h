#pragma once

#include <string>
#include <vector>

#include "minifier/graph_form.h"
#include "workers/workspace.h"

namespace torch_reduce {

/// What a reproducer needs to know beyond the failing graph.
struct ReproducerStyle {
  fs::path setup;  ///< The file of which a copy lies beside it, or empty.
  std::string data = "data.pt";
  double timeout = 600;  ///< For a hang.
  /// Repeat the call, each time with other garbage in free memory, as the workers do.
  bool dirties_memory = false;
  /// Read the run's own files of tensors, in place of a data file.
  bool reads_saved_run = false;
};

struct ReproducerText {
  std::string text;
  std::vector<Base> saved;  ///< What its data file must hold.
};

struct Tolerance {
  double rtol = 0;
  double atol = 0;
};

/// The user's, or else one that tells the fault from rounding. Nothing where the defaults do.
std::optional<Tolerance> tolerance_for(const Symptom& symptom, const Target& target);

/// A script that tests the symptom itself: it fails while the fault is there, and passes after.
ReproducerText write_reproducer(const Failing& failing, const Target& target,
                                const ReproducerStyle& style, const Workspace& workspace);

}  // namespace torch_reduce
