#pragma once

#include <future>
#include <mutex>

#include "minifier/explain/explanation.h"

namespace torch_reduce {

/// An explanation on a thread of its own, which this object waits for when it ends.
class ExplanationAhead {
 public:
  explicit ExplanationAhead(const std::function<void(Explanation&, const OnCause&)>& explain)
      : end_(std::async(std::launch::async, [this, explain] {
          try {
            explain(explanation_, [this](const Explanation& found) { tell(found); });
            tell(explanation_);
          } catch (...) {
            std::call_once(is_told_, [this] { promise_.set_exception(std::current_exception()); });
            throw;
          }
        })) {}

  /// The stages and the culprit, which are known first.
  [[nodiscard]] const std::shared_future<Explanation>& cause() const { return cause_; }

  /// Throws what the work has thrown. After an interruption, it still gives what is known.
  void finish(Explanation& explanation) {
    end_.wait();
    explanation = explanation_;
    end_.get();
  }

 private:
  void tell(const Explanation& found) {
    std::call_once(is_told_, [&] { promise_.set_value(found); });
  }

  Explanation explanation_;
  std::once_flag is_told_;
  std::promise<Explanation> promise_;
  std::shared_future<Explanation> cause_ = promise_.get_future().share();
  std::future<void> end_;  // Last, since its thread uses the others.
};

}  // namespace torch_reduce
