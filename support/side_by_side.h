#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <vector>

namespace torch_reduce {

/// Calls `work` with each index below `count`, in order, on at most that many threads. After an
/// error it begins no more, waits for the others, and throws it.
inline void side_by_side(size_t count, int threads, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    try {
      for (size_t index = next++; index < count; index = next++) work(index);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> others;
  for (size_t i = 1; i < std::min(count, static_cast<size_t>(threads)); ++i) {
    others.push_back(std::async(std::launch::async, take_turns));
  }
  take_turns();
  for (auto& other : others) other.get();
}

}  // namespace torch_reduce
