#pragma once

#include "followups/workarounds/workarounds.h"

namespace torch_reduce {

/// The search for a workaround, which can begin before repro.py is verified and explained, since
/// its proof is on the original.
class WorkaroundsAhead {
 public:
  WorkaroundsAhead(const RunContext& context, const Original& original, fs::path folder)
      : context_(context), original_(original), folder_(std::move(folder)) {}
  WorkaroundsAhead(const WorkaroundsAhead&) = delete;
  WorkaroundsAhead& operator=(const WorkaroundsAhead&) = delete;
  /// A search that nobody has waited for is stopped, since the run is over.
  ~WorkaroundsAhead();

  /// Only once, and only if the machine has room.
  void start(Findings likely, std::shared_future<Explanation> cause);
  /// Searches now, unless that has been done for this reproducer or has found one.
  WorkaroundsFound finish(const Findings& findings);

 private:
  const RunContext& context_;
  const Original& original_;
  fs::path folder_;
  std::string reproducer_;
  std::future<WorkaroundsFound> search_;
};

}  // namespace torch_reduce
