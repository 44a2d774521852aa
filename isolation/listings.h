#pragma once

#include "isolation/overlay.h"
#include "isolation/stopped_call.h"

namespace torch_reduce::isolation {

/// Lists a changed folder: first the kernel's entries without those that the run has removed, and
/// then those that it has added.
class Listings {
 public:
  explicit Listings(const Overlay& overlay) : overlay_(overlay) {}

  /// A call of getdents64. Throws CallError.
  void serve(StoppedCall& call);

 private:
  const Overlay& overlay_;
  std::map<std::pair<pid_t, int>, std::string> last_added_;  // By thread and descriptor.
};

}  // namespace torch_reduce::isolation
