#pragma once

#include "oracles/outcome.h"
#include "report/findings.h"
#include "report/run_folder.h"
#include "support/json.h"

namespace torch_reduce {

/// What the pipeline needs to know about one form of test case. A `State` is all that a reduction
/// goes on from. It has a member `failing`, a search::Failing.
template <typename State>
class Route {
 public:
  struct Events {
    /// The checkpoint.
    std::function<void(const State&)> on_better;
    /// A candidate was passed over, since it could not be checked.
    std::function<void(const std::string& problem)> on_unchecked;
  };

  virtual ~Route() = default;

  /// The version under test.
  virtual std::string pytorch() = 0;
  /// Where a new run starts. Throws Error if this form loses the fault.
  virtual State first() = 0;
  /// As fields of run.json, with "form" and "test_case" among them.
  [[nodiscard]] virtual Json save(const State& state) const = 0;
  virtual State restore(const Json& saved, const RunFolder& folder) = 0;
  /// Only after `first` or `restore`.
  virtual search::Checker& checker() = 0;
  /// Checks a restored state.
  virtual Outcome recheck(const State& state) = 0;
  /// Tells of each state that can be written, beginning with `start` if that can.
  virtual void search(const State& start, const Events& events) = 0;
  /// Writes repro.py, and the files that go with it.
  virtual Reproducer write(const State& state, const fs::path& folder, bool is_final) = 0;
  /// Runs that reproducer in a fresh process.
  virtual Outcome run_afresh(const State& state) = 0;
  /// Perhaps on a thread of its own. It may tell of the cause before it has ended.
  virtual void explain(const State& state, Explanation& explanation, const OnCause& on_cause) = 0;

  // The rest is optional.

  /// The files of tensors that a saved state needs.
  [[nodiscard]] virtual std::vector<fs::path> tensors_of(const State& /*state*/) const {
    return {};
  }
  /// Drops the states before the last that are not worth stepping back to.
  virtual void prune(std::vector<State>& /*history*/) {}
  /// The result of the search, with what is measured only once.
  virtual State measured(const State& state) { return state; }
  /// Whether other work can go on beside its explanation, and leave the checks as they are.
  [[nodiscard]] virtual bool has_jobs_to_spare(const State& /*state*/) { return false; }
  /// The ways to write its reproducer, the plainest first. None if it has no check of its own.
  [[nodiscard]] virtual std::vector<State> variants(const State& state) const { return {state}; }
  /// Puts a better repro.py in the place of the folder's, if it finds one.
  virtual Reproducer tidied(const State& /*state*/, Reproducer reproducer,
                            const RunFolder& /*folder*/) {
    return reproducer;
  }
  /// Adds what a maintainer asks for.
  virtual Reproducer with_evidence(const State& /*state*/, Reproducer reproducer,
                                   const RunFolder& /*folder*/) {
    return reproducer;
  }
  /// Writes the files that rest on the explanation, such as the regression test.
  virtual void write_explained(const State& /*state*/, const Reduction& /*reduction*/,
                               const RunFolder& /*folder*/, const fs::path& /*staging*/) {}
};

}  // namespace torch_reduce
