#pragma once

#include "minifier/source/form.h"
#include "support/background.h"

namespace torch_reduce {

/// What is shipped for a program of the search.
struct SourceReproducer {
  Source source;
  Symptom symptom;
  bool fails_by_itself = false;  ///< Otherwise it only prints what differs.
};

struct SourceEvents {
  std::function<void(std::string_view phase)> on_phase;
  /// The checkpoint: the search can go on from this program.
  std::function<void(const FailingSource&)> on_test_case;
  /// Each is better than those before.
  std::function<void(const SourceReproducer&)> on_reproducer;
  /// Our own failure, after which the search went on.
  std::function<void(const std::string& problem)> on_failure;
};

/// The first of the texts that shows the fault which the user's command did. Throws Error, with the
/// reason, if none does.
FailingSource first_with_fault(const std::vector<Source>& starts, const Symptom& of_command,
                               SourceOracle& oracle, search::Checker& checker);

/// The work around the engine: marking what differs, inlining libraries, and adding the check.
class SourceReducer {
 public:
  SourceReducer(SourceOracle& oracle, search::Checker& checker, const std::stop_token& stop,
                SourceEvents events);

  /// `shipped` is the reproducer that an earlier run has left. Throws Stopped.
  void reduce(FailingSource best, std::optional<SourceReproducer> shipped);

 private:
  struct Shipment {
    SourceReproducer reproducer;
    std::vector<std::string> failures;
  };

  std::vector<Source> sources(const auto& question, const SourcePasses::OnFailure& on_failure);
  std::optional<FailingSource> first_of(const std::vector<Source>& candidates,
                                        const Symptom& wanted,
                                        const SourcePasses::OnFailure& on_failure);
  FailingSource marked(FailingSource best);
  FailingSource shrunk(FailingSource best);
  /// It tells of no event, so it may go on beside the search.
  Shipment with_check(const FailingSource& best);
  /// With jobs to spare it only begins, and the next call or `finish_shipping` waits for it.
  void ship(const FailingSource& best);
  void finish_shipping();

  SourceOracle& oracle_;
  search::Checker& checker_;
  std::stop_token stop_;
  SourceEvents events_;
  SourcePasses passes_;
  SourceForm form_;
  std::optional<SourceReproducer> shipped_;
  int64_t lines_at_shipping_ = 0;
  std::optional<Background<Shipment>> shipment_;  // Last, since its thread uses the others.
};

}  // namespace torch_reduce
