#pragma once

#include <functional>
#include <future>
#include <stop_token>

namespace torch_reduce {

/// Work on a thread of its own. It is stopped, and waited for, when this object ends.
template <typename Result>
class Background {
 public:
  Background(const std::stop_token& stop, std::function<Result(const std::stop_token&)> work)
      : forward_(stop, [this] { own_.request_stop(); }),
        result_(std::async(std::launch::async, std::move(work), own_.get_token())) {}
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background() { own_.request_stop(); }

  [[nodiscard]] bool is_done() const {
    return result_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }
  void wait() const { result_.wait(); }
  /// Throws what the work has thrown.
  [[nodiscard]] const Result& get() const { return result_.get(); }

 private:
  std::stop_source own_;
  std::stop_callback<std::function<void()>> forward_;
  std::shared_future<Result> result_;
};

}  // namespace torch_reduce
