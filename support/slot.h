#pragma once

#include <chrono>
#include <stop_token>

#include "support/error.h"

namespace torch_reduce {

/// Holds one count of a semaphore. Throws Stopped while waiting for it.
template <typename Semaphore>
class Slot {
 public:
  Slot(Semaphore& semaphore, const std::stop_token& stop) : semaphore_(semaphore) {
    while (!semaphore_.try_acquire_for(std::chrono::milliseconds(20))) {
      if (stop.stop_requested()) throw Stopped();
    }
  }
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;
  ~Slot() { semaphore_.release(); }

 private:
  Semaphore& semaphore_;
};

}  // namespace torch_reduce
