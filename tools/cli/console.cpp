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

std::string size_text(const Size& size, bool is_source) {
  if (is_source) return counted(size.lines, "line");
  return counted(size.ops, "op") + ", " + counted(size.elements, "element");
}

std::string progress_line(const Progress& progress, double seconds) {
  return fmt::format("{}: {}{}, {:.0f} s", progress.phase,
                     progress.size.ops + progress.size.lines > 0
                         ? size_text(progress.size, progress.size.lines > 0) + ", "
                         : "",
                     counted(progress.checks, "check"), seconds);
}

std::string figures(const Json& errors) {
  const auto figure = [&](const char* name) { return errors.at(name).get<double>(); };
  if (errors.at("has_fp64") == false) {
    return fmt::format(
        "largest difference {:.2g}; fp64 cannot run, so eager with perturbed rounding "
        "was the measure",
        figure("difference"));
  }
  return fmt::format(
      "largest difference {:.2g}; largest error against fp64: {:.2g} eager, {:.2g} compiled",
      figure("difference"), figure("reference"), figure("subject"));
}

std::string shown_path(const std::filesystem::path& path) {
  const auto nearby = std::filesystem::proximate(path).string();
  return nearby.starts_with("..") ? path.string() : nearby;
}

std::string where(const Json& location) {
  std::vector<std::string> parts;
  const auto text = [&](const char* name) { return location.at(name).get<std::string>(); };
  if (!text("file").empty()) {
    parts.push_back(fmt::format("{}:{}", shown_path(text("file")), location.at("line").get<int>()));
  }
  if (!text("module").empty() && text("module") != text("function")) {
    parts.push_back("in " + text("module"));
  }
  if (const int64_t call = location.at("call"); call > 0) {
    parts.push_back(fmt::format("{}call {} of {}",
                                location.at("in_backward") == true ? "the backward of " : "", call,
                                text("function")));
  }
  if (!text("process").empty()) parts.push_back(text("process"));
  return join(parts, ", ");
}

std::string what_was_compared(const Json& compared) {
  const auto count = [&](const char* name) { return compared.at(name).get<int64_t>(); };
  return fmt::format(
      "{} and {} backward pass{} of {} in {} process{}{}", counted(count("calls"), "call"),
      count("backward_passes"), count("backward_passes") == 1 ? "" : "es",
      counted(count("graphs"), "graph"), count("processes"), count("processes") == 1 ? "" : "es",
      count("skipped") > 0 ? fmt::format("; {} not compared", count("skipped")) : "");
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
  latest_ = progress;
  latest_at_ = std::chrono::steady_clock::now();
  if (!ticker_.joinable() && progress.is_milestone) {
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

std::string summary(const Result& result) {
  if (result.verdict.empty()) {
    return "Stopped (" + result.status + ") before there was a verdict.\n";
  }
  const Json json = Json::parse(result.json);
  std::string text;
  const auto add = [&](std::string_view label, const std::string& line) {
    text += fmt::format("{:<10}{}\n", label, line);
  };
  if (result.verdict == "match") {
    add("match",
        result.message.empty() ? "no mismatch: both sides give the same results" : result.message);
  } else if (result.verdict == "noise") {
    add("noise", "no fault: " + result.message);
    add("", figures(json.at("errors")));
  } else {
    add("mismatch", result.kind + ": " + result.message);
    if (json["symptom"].at("is_rounding") == true) add("", figures(json.at("errors")));
  }
  if (const Json& location = json.at("location"); !location.is_null())
    add("where", where(location));
  if (!result.found_fault()) add("compared", what_was_compared(json.at("compared")));
  if (!result.reproducer.empty()) {
    const bool is_source = json.at("form") == "source";
    add("reduced", fmt::format("{} -> {} ({}, {:.0f} s)", size_text(result.before, is_source),
                               size_text(result.after, is_source), counted(result.checks, "check"),
                               result.seconds));
  }
  if (!result.first_failing_stage.empty()) {
    std::vector<std::string> path = {result.first_failing_stage};
    for (const char* part : {"subsystem", "application"}) {
      if (json.at(part).is_string()) path.push_back(json[part]);
    }
    add("stage", join(path, " > "));
  }
  for (const auto& condition : result.conditions) add(condition.factor, condition.text);
  for (const auto& note : result.notes) add("note", note);
  if (result.status != "finished") add("stopped", result.status + "; this is the best so far");
  if (!result.reproducer.empty()) {
    const bool has_backward = exists(result.reproducer.parent_path() / "repro_backward.py");
    add("wrote", fmt::format("{}, {}report.md and report.html", shown_path(result.reproducer),
                             has_backward ? "repro_backward.py, " : ""));
  }
  return printable(text);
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
