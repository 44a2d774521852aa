#pragma once

#include "oracles/outcome.h"
#include "session/worker_set.h"

namespace torch_reduce {

/// An AOTInductor package as it was built, against the exported program that it stands for.
class PackageCheck {
 public:
  /// On the user's inputs or the program's examples, and at other sizes, up to the first fault.
  /// Throws Error if there is no verdict.
  PackageCheck(fs::path package, fs::path reference, const Options& options, WorkerSet& workers);

  [[nodiscard]] const Outcome& outcome() const { return outcome_; }
  [[nodiscard]] int64_t calls() const { return calls_; }
  /// The exported program, on the inputs of the latest call. Throws Error.
  [[nodiscard]] Graph graph() const;
  /// For a fault that `graph()` does not show: builds the whole program again, and says what that
  /// tells. Throws Error.
  [[nodiscard]] std::vector<std::string> notes_on_rebuild() const;

 private:
  [[nodiscard]] Reply ask(const fs::path& inputs, const fs::path& rebuild) const;
  [[nodiscard]] fs::path latest_inputs() const { return folder_.path() / "latest.pt"; }

  fs::path package_;
  fs::path reference_;
  Options options_;
  WorkerSet& workers_;
  TemporaryFolder folder_;
  Outcome outcome_;
  int64_t calls_ = 1;
};

}  // namespace torch_reduce
