#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <stop_token>

#include "support/error.h"

namespace torch_reduce {

/// Memory that threads share. One that needs more than there is gets it all, alone.
class Room {
 public:
  void resize(int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    bytes_ = bytes;
  }

  /// Holds a part for as long as it lives. Waits for it, and throws Stopped.
  class Share {
   public:
    Share(Room& room, int64_t bytes, const std::stop_token& stop) : room_(room), bytes_(bytes) {
      std::unique_lock lock(room.mutex_);
      const auto fits = [&] { return room.taken_ == 0 || room.taken_ + bytes <= room.bytes_; };
      if (!room.freed_.wait(lock, stop, fits)) throw Stopped();
      room.taken_ += bytes;
    }
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() {
      const std::scoped_lock lock(room_.mutex_);
      room_.taken_ -= bytes_;
      room_.freed_.notify_all();
    }

   private:
    Room& room_;
    int64_t bytes_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable_any freed_;
  int64_t bytes_ = INT64_MAX;
  int64_t taken_ = 0;
};

}  // namespace torch_reduce
