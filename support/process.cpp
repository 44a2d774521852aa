#include "support/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>
#include <uv.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "support/error.h"

namespace torch_reduce {
namespace {

// Descriptor 4 is a pipe that only the parent can write to, so it closes when the parent dies.
// A watcher in the child's own process group then ends that group, after a grace of $0 seconds.
constexpr const char* kWatched = R"((
  exec 3>&-; read -r _ <&4; left=$0
  [ "$left" -gt 0 ] && kill -INT 0
  while [ "$left" -gt 0 ] && kill -0 $$; do sleep 1; left=$((left - 1)); done
  kill -9 0) & exec "$@")";
// setsid puts the janitor out of that watcher's reach.
constexpr const char* kJanitor = R"(read -r _ <&4; sleep 0.5; rm -rf "$0")";
constexpr uint64_t kPollMilliseconds = 50;

std::vector<char*> pointers(std::vector<std::string>& strings) {
  std::vector<char*> result;
  result.reserve(strings.size() + 1);
  for (auto& string : strings) result.push_back(string.data());
  result.push_back(nullptr);
  return result;
}

uv_stdio_container_t inherit(int descriptor) {
  return {.flags = descriptor < 0 ? UV_IGNORE : UV_INHERIT_FD, .data = {.fd = descriptor}};
}

std::vector<std::string> environment_with(const Environment& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!changes.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : changes) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

}  // namespace

Clock::time_point after(Seconds length) {
  const Seconds longest = std::chrono::years(1);
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(std::min(length, longest));
}

std::string Exit::name() const {
  if (signal == 0) return fmt::format("exit status {}", status);
  const char* name = sigabbrev_np(signal);
  return name == nullptr ? fmt::format("signal {}", signal) : fmt::format("SIG{}", name);
}

struct Process::State {
  uv_loop_t loop{};
  uv_process_t child{};
  uv_timer_t ticker{};
  Descriptor lifeline;
  std::optional<Exit> exit;
  Seconds grace{0};
  std::optional<Clock::time_point> end_of_grace;

  State() {
    uv_loop_init(&loop);
    uv_timer_init(&loop, &ticker);
    uv_timer_start(&ticker, [](uv_timer_t*) {}, kPollMilliseconds, kPollMilliseconds);
    child.data = this;
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    uv_walk(&loop, [](uv_handle_t* handle, void*) { uv_close(handle, nullptr); }, nullptr);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
  }
};

Process::Process(const Command& command, const fs::path& log, int socket)
    : state_(std::make_unique<State>()) {
  std::array<int, 2> ends{};
  const Descriptor output(open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (output.number() < 0 || pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw Error(fmt::format("cannot start {}: {}", command.arguments.front(),
                            std::generic_category().message(errno)));
  }
  const Descriptor watched(ends[0]);
  state_->lifeline = Descriptor(ends[1]);
  state_->grace = command.grace;

  std::vector<std::string> arguments = {"/bin/sh", "-c", kWatched,
                                        fmt::format("{:.0f}", command.grace.count())};
  arguments.insert(arguments.end(), command.arguments.begin(), command.arguments.end());
  auto environment = environment_with(command.environment);
  auto argument_pointers = pointers(arguments);
  auto environment_pointers = pointers(environment);
  std::array streams = {inherit(-1), inherit(output.number()), inherit(output.number()),
                        inherit(socket), inherit(watched.number())};

  uv_process_options_t options{};
  options.file = argument_pointers.front();
  options.args = argument_pointers.data();
  options.env = environment_pointers.data();
  options.cwd = command.folder.empty() ? nullptr : command.folder.c_str();
  options.flags = UV_PROCESS_DETACHED;
  options.stdio = streams.data();
  options.stdio_count = streams.size();
  options.exit_cb = [](uv_process_t* child, int64_t status, int signal) {
    static_cast<State*>(child->data)->exit = Exit{static_cast<int>(status), signal};
  };
  if (const int code = uv_spawn(&state_->loop, &state_->child, &options); code != 0) {
    throw Error(fmt::format("cannot start {}: {}", command.arguments.front(), uv_strerror(code)));
  }
}

Process::~Process() {
  wait(interrupt(), {});
  // The watcher keeps the group alive, so its number cannot have passed to a stranger.
  uv_kill(-state_->child.pid, SIGKILL);
  while (!state_->exit) uv_run(&state_->loop, UV_RUN_ONCE);
}

std::optional<Exit> Process::wait(Clock::time_point deadline, const std::stop_token& stop) {
  while (!state_->exit && Clock::now() < deadline) {
    if (stop.stop_requested()) throw Stopped();
    uv_run(&state_->loop, UV_RUN_ONCE);
  }
  return state_->exit;
}

Clock::time_point Process::interrupt() {
  if (!state_->end_of_grace) {
    const bool is_due = !state_->exit && state_->grace > Seconds(0);
    if (is_due) uv_kill(-state_->child.pid, SIGINT);
    state_->end_of_grace = after(is_due ? state_->grace : Seconds(0));
  }
  return *state_->end_of_grace;
}

Finished run_command(const Command& command, const fs::path& scratch, Seconds limit,
                     const std::stop_token& stop) {
  const TemporaryFolder folder(scratch);
  const auto log = folder.path() / "output";
  const auto exit = Process(command, log).wait(after(limit), stop);
  return {exit, read_file(log)};
}

Scratch::Scratch() : folder_(fs::temp_directory_path()) {
  const Command janitor{.arguments = {"setsid", "-f", "/bin/sh", "-c", kJanitor, path()}};
  janitor_ = std::make_unique<Process>(janitor, "/dev/null");
}

}  // namespace torch_reduce
