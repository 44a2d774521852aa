#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "torch_reduce/torch_reduce.h"

namespace spdlog {
class logger;
}

namespace torch_reduce::cli {

/// Progress on standard error: one live line on a terminal, and plain log lines in a pipe.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  void show(const Progress& progress);

 private:
  void redraw(const std::stop_token& ended);

  std::shared_ptr<spdlog::logger> log_;
  std::mutex mutex_;
  Progress latest_;
  std::chrono::steady_clock::time_point latest_at_;
  std::chrono::steady_clock::time_point logged_at_;
  std::jthread ticker_;  // Only on a terminal.
};

/// A few lines for a person.
std::string summary(const BatchResult& result, const std::filesystem::path& folder);

}  // namespace torch_reduce::cli
