#pragma once

#include "oracles/outcome.h"
#include "support/process.h"

namespace torch_reduce {

/// Whether two plain runs of one repro.py, on different releases, end with the same fault.
/// The first is known to show `symptom`.
bool ends_alike(const Finished& known, const Finished& other, const Symptom& symptom);

/// How a run that failed has ended, in one line.
std::string last_words_of(const Finished& run);

}  // namespace torch_reduce
