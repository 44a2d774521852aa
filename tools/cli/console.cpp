#include "tools/cli/console.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "support/json.h"
#include "support/text.h"

namespace torch_reduce::cli {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";
constexpr std::chrono::seconds kBetweenLogLines{30};

std::string size_text(const Size& size, bool is_source) {
  if (is_source) return counted(size.lines, "line");
  return counted(size.ops, "op") + ", " + counted(size.elements, "input element");
}

std::string progress_line(const Progress& progress, double seconds) {
  std::string line = progress.phase + ": ";
  if (progress.calls > 0) line += counted(progress.calls, "call") + " compared, ";
  if (progress.size.ops + progress.size.lines > 0) {
    line += size_text(progress.size, progress.size.lines > 0) + ", ";
  }
  if (progress.checks > 0) line += counted(progress.checks, "check") + ", ";
  return fmt::format("{}{:.0f} s", line, seconds);
}

}  // namespace

Console::Console()
    : log_(
          std::make_shared<spdlog::logger>("", std::make_shared<spdlog::sinks::stderr_sink_mt>())) {
  log_->set_pattern("[%T] %v");
  if (isatty(STDERR_FILENO) != 0) {
    ticker_ = std::jthread([this](const std::stop_token& ended) { redraw(ended); });
  }
}

Console::~Console() = default;

void Console::show(const Progress& progress) {
  const std::scoped_lock lock(mutex_);
  if (progress.is_notice) {
    if (ticker_.joinable()) fmt::print(stderr, "{}", kClearLine);
    log_->info("{}", printable(progress.phase));
    return;
  }
  latest_ = progress;
  latest_at_ = std::chrono::steady_clock::now();
  if (!ticker_.joinable() &&
      (progress.is_milestone || latest_at_ > logged_at_ + kBetweenLogLines)) {
    logged_at_ = latest_at_;
    log_->info("{}", printable(progress_line(progress, progress.seconds)));
  }
}

void Console::redraw(const std::stop_token& ended) {
  std::unique_lock lock(mutex_);
  std::condition_variable_any pause;
  while (!pause.wait_for(lock, ended, std::chrono::milliseconds(100),
                         [&] { return ended.stop_requested(); })) {
    if (latest_.phase.empty()) continue;
    winsize terminal{};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal);
    const std::chrono::duration<double> since = std::chrono::steady_clock::now() - latest_at_;
    const auto line = printable(progress_line(latest_, latest_.seconds + since.count()));
    fmt::print(stderr, "{}{}", kClearLine,
               line.substr(0, terminal.ws_col > 0 ? terminal.ws_col - 1 : 79));
  }
  fmt::print(stderr, "{}", kClearLine);
}

std::string summary(const BatchResult& result, const std::filesystem::path& folder) {
  const Json index = Json::parse(result.json);
  std::string text;
  for (const auto& group : index.at("groups")) {
    text += fmt::format("{:<10}{} ({})\n", "fault", group.at("title").get<std::string>(),
                        counted(std::ssize(group.at("sources")), "model"));
  }
  for (const auto& model : index.at("models")) {
    if (model.at("verdict") == "mismatch") continue;
    const std::string message = model.at("message");
    text += fmt::format("{:<10}{}{}\n", model["verdict"].get<std::string>(),
                        model.at("source").get<std::string>(),
                        message.empty() ? "" : ": " + first_line(message));
  }
  return printable(
      fmt::format("{}{:<10}{} and index.json\n", text, "wrote", (folder / "index.md").string()));
}

}  // namespace torch_reduce::cli
