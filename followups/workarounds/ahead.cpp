#include "followups/workarounds/ahead.h"

namespace torch_reduce {

WorkaroundsAhead::~WorkaroundsAhead() {
  if (search_.valid()) context_.monitor.abandon();
}

void WorkaroundsAhead::start(Findings likely, std::shared_future<Explanation> cause) {
  if (!original_.validator || search_.valid()) return;
  reproducer_ = likely.reduction.reproducer.value().text;
  search_ =
      std::async(std::launch::async, [this, likely = std::move(likely), cause = std::move(cause)] {
        return find_workarounds(context_, likely, original_, folder_, cause);
      });
}

WorkaroundsFound WorkaroundsAhead::finish(const Findings& findings) {
  if (search_.valid()) {
    context_.monitor.announce("finding a workaround");
    WorkaroundsFound found = search_.get();
    if (!found.workarounds.ranked.empty() ||
        reproducer_ == findings.reduction.reproducer.value().text) {
      return found;
    }
  }
  return find_workarounds(context_, findings, original_, folder_);
}

}  // namespace torch_reduce
