// torch-reduce-isolate FOLDER COMMAND...       becomes the command, under the folder's policy.
// torch-reduce-isolate --supervise FOLDER ID   is what isolation/enter.h starts for that.

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <span>
#include <string>

#include "isolation/enter.h"
#include "isolation/supervisor.h"

namespace {

// As those of env and the shell.
constexpr int kOwnFailure = 125;
constexpr int kCannotStart = 127;

/// Writes 0, or the number of its error, to its output.
int supervise(const char* folder, pid_t root) {
  // The run must neither wait for this process nor kill it with its own group: it cleans up last.
  if (fork() != 0) return 0;
  setsid();
  closefrom(STDERR_FILENO + 1);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  const auto tell = [](int error) { return write(STDOUT_FILENO, &error, sizeof error) > 0; };
  try {
    torch_reduce::isolation::Supervisor supervisor(folder, root);
    if (tell(0)) supervisor.run();
    return 0;
  } catch (const std::system_error& problem) {
    tell(problem.code().value());
    return kOwnFailure;
  }
}

}  // namespace

int main(int count, char** given) {
  const std::span words(given, count);
  if (count == 4 && words[1] == std::string("--supervise")) {
    return supervise(words[2], std::stoi(words[3]));
  }
  if (count < 3) {
    std::fputs("torch-reduce starts this program by itself.\n", stderr);
    return kOwnFailure;
  }
  if (const char* facility = torch_reduce_isolate(words[0], words[1])) {
    std::perror(facility);
    return kOwnFailure;
  }
  execvp(words[2], &words[2]);
  std::perror(words[2]);
  return kCannotStart;
}
