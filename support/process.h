#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "support/files.h"

namespace torch_reduce {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Environment = std::map<std::string, std::string>;

/// The moment that far from now. Any length is safe, infinity included.
Clock::time_point after(Seconds length);

struct Command {
  std::vector<std::string> arguments;
  Environment environment;  ///< Added to this process's own.
  fs::path folder;          ///< Empty for the current one.
  /// To end it early, it gets SIGINT and this long to unwind. With none, it is killed at once.
  Seconds grace{0};
};

struct Exit {
  int status = 0;
  int signal = 0;
  [[nodiscard]] bool succeeded() const { return status == 0 && signal == 0; }
  /// "SIGSEGV", or "exit status 1".
  [[nodiscard]] std::string name() const;
};

/// A child process and its descendants. They end with this object, or with this process, even
/// when that is killed outright.
class Process {
 public:
  /// Output and errors go to `log`. A `socket` becomes the child's descriptor 3.
  Process(const Command& command, const fs::path& log, int socket = -1);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// Nothing if it still runs at the deadline. Throws Stopped.
  std::optional<Exit> wait(Clock::time_point deadline, const std::stop_token& stop);
  /// As Ctrl-C does, if it has a grace and has not ended. Returns when that grace ends.
  Clock::time_point interrupt();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct Finished {
  std::optional<Exit> exit;  ///< Nothing if it ran out of time.
  std::string output;
  [[nodiscard]] bool succeeded() const { return exit && exit->succeeded(); }
};

Finished run_command(const Command& command, const fs::path& scratch, Seconds limit,
                     const std::stop_token& stop);

/// The run's temporary folder, removed even when this process is killed outright.
class Scratch {
 public:
  Scratch();
  [[nodiscard]] const fs::path& path() const { return folder_.path(); }

 private:
  std::unique_ptr<Process> janitor_;  // Declared first, to outlast the folder.
  TemporaryFolder folder_;
};

}  // namespace torch_reduce
