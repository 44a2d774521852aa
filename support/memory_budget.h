#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <stop_token>

#include "support/error.h"

namespace torch_reduce {

/// Memory that threads share. One that needs more than there is gets it all, alone.
class MemoryBudget {
 public:
  void resize(int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    bytes_ = bytes;
  }

  /// Holds a part for as long as it lives. Waits for it, and throws Stopped.
  class Lease {
   public:
    Lease(MemoryBudget& budget, int64_t bytes, const std::stop_token& stop)
        : budget_(budget), bytes_(bytes) {
      std::unique_lock lock(budget.mutex_);
      const auto fits = [&] {
        return budget.taken_ == 0 || budget.taken_ + bytes <= budget.bytes_;
      };
      if (!budget.freed_.wait(lock, stop, fits)) throw Stopped();
      budget.taken_ += bytes;
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      const std::scoped_lock lock(budget_.mutex_);
      budget_.taken_ -= bytes_;
      budget_.freed_.notify_all();
    }

   private:
    MemoryBudget& budget_;
    int64_t bytes_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable_any freed_;
  int64_t bytes_ = INT64_MAX;
  int64_t taken_ = 0;
};

}  // namespace torch_reduce
