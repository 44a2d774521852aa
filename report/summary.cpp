#include "report/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "report/cause_phrases.h"
#include "report/phrases.h"
#include "report/rounding_report.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr size_t kLongestQuote = 200;
constexpr size_t kMostTriggerLines = 2;
constexpr size_t kMostPastedLines = 2;

/// Where there are too many lines, the least needed go first.
enum class Need : uint8_t { spare, useful, always };

class Summary {
 public:
  void add(std::string label, const std::string& text, Need need = Need::always) {
    if (!text.empty()) lines_.push_back({std::move(label), replace_all(text, "\n", " "), need});
  }

  /// As many as there is room for once the spare lines have gone, and at least one.
  void add_notes(const std::vector<std::string>& notes, size_t lines_to_come, const char* rest) {
    const size_t taken = lines_to_come + std::ranges::count_if(lines_, [](const Line& line) {
                           return line.need != Need::spare;
                         });
    const size_t shown =
        std::min(notes.size(), kMostSummaryLines - std::min(taken, kMostSummaryLines - 1));
    for (size_t i = 0; i < shown; ++i) add("note", notes[i]);
    if (shown < notes.size()) {
      lines_.back().text += fmt::format(" ({} more in {})", notes.size() - shown, rest);
    }
  }

  std::string text() && {
    while (lines_.size() > kMostSummaryLines) {
      const auto least = std::ranges::min_element(lines_.rbegin(), lines_.rend(), {}, &Line::need);
      lines_.erase(std::next(least).base());
    }
    std::string text;
    for (const Line& line : lines_) text += fmt::format("{:<12}{}\n", line.label, line.text);
    return printable(text);
  }

 private:
  struct Line {
    std::string label;
    std::string text;
    Need need;
  };
  std::vector<Line> lines_;
};

std::string shown_path(const fs::path& path) {
  std::error_code problem;
  const auto nearby = fs::proximate(path, problem).string();
  return problem || nearby.starts_with("..") ? path.string() : nearby;
}

/// For a command that the reader will paste.
std::string shell_word(const std::string& text) {
  const bool is_plain = std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || contains("/._-+", std::string(1, char(letter)));
  });
  return is_plain ? text : "'" + replace_all(text, "'", R"('\'')") + "'";
}

std::string where(const Json& location) {
  std::vector<std::string> parts;
  const auto text = [&](const char* name) { return location.at(name).get<std::string>(); };
  if (!text("file").empty()) {
    parts.push_back(fmt::format("{}:{}", shown_path(text("file")), location.at("line").get<int>()));
  }
  if (!text("module").empty() && text("module") != text("function")) {
    // A Sequential names its layers by number.
    const bool is_number = std::isdigit(static_cast<unsigned char>(text("module")[0])) != 0;
    parts.push_back((is_number ? "in module " : "in ") + text("module"));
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
  if (const int64_t all = compared.value("op_calls", 0); all > 0) {
    return fmt::format("{} of {}, of {}", count("calls"), counted(all, "op call"),
                       counted(count("graphs"), "kind"));
  }
  return fmt::format("{} and {} backward pass{} of {} in {} process{}",
                     counted(count("calls"), "call"), count("backward_passes"),
                     count("backward_passes") == 1 ? "" : "es", counted(count("graphs"), "graph"),
                     count("processes"), count("processes") == 1 ? "" : "es");
}

void add_verdict(const Json& result, Summary& summary) {
  const std::string message = result.at("message");
  if (result.at("verdict") == "match") {
    summary.add("match",
                message.empty() ? "no mismatch: both sides give the same results" : message);
  } else if (result["verdict"] == "noise") {
    summary.add("noise", "no fault: " + message);
    for (const auto& line : figures_of(result)) summary.add("", line);
  } else {
    const Json& symptom = result.at("symptom");
    const auto [failed, runs] = failure_ratio_of(result);
    summary.add("mismatch",
                fmt::format("{}: {}{}", symptom.at("kind").get<std::string>(), message,
                            failed < runs ? fmt::format(" (in {} of {} runs)", failed, runs) : ""));
    if (symptom.at("is_rounding") == true) {
      for (const auto& line : figures_of(result)) summary.add("", line, Need::spare);
    }
  }
}

void add_rounding(const Json& result, Summary& summary) {
  const auto table = rounding_table(result);
  for (size_t i = 0; i < table.size(); ++i) {
    summary.add(i == 0 ? "rounding" : "", table[i], i < 2 ? Need::always : Need::spare);
  }
  summary.add("cast", join(dropped_casts(result), "; "));
}

void add_place(const Json& result, Summary& summary) {
  if (const Json& location = result.at("location"); !location.is_null()) {
    summary.add("where", where(location));
  }
  if (const Json& excerpt = result.at("excerpt"); !excerpt.is_null()) {
    const int index = excerpt.at("line").get<int>() - excerpt.at("first_line").get<int>();
    const std::string line = excerpt.at("lines").at(index);
    summary.add("", shortened(first_line(line), kLongestQuote), Need::useful);
  }
}

/// One line for each kind of factor. Without files to hold the rest, all that fit.
void add_triggers(const Json& result, bool has_files, Summary& summary) {
  std::set<std::string> factors = {"version", "backend"};  // Other lines tell of these.
  size_t shown = 0;
  const auto triggers = triggers_of(result);
  if (triggers.empty() && !result.at("stages").empty()) summary.add("trigger", "none was found");
  for (const Json& condition : result.at("conditions")) {
    const bool is_new = factors.insert(condition.at("factor")).second;
    const bool is_trigger = !condition.value("when", "").empty() || condition["factor"] == "device";
    const bool is_wanted = is_new && is_trigger && shown < kMostTriggerLines;
    if (condition["factor"] == "version" || (has_files && !is_wanted)) continue;
    const bool is_first = shown++ == 0 && (!triggers.empty() || result["stages"].empty());
    summary.add(is_first ? "trigger" : "", condition.at("text"),
                is_first ? Need::always : Need::spare);
  }
  if (const auto idle = idle_factors_of(result); !idle.empty()) {
    summary.add("unrelated", "it still fails after a change of " + idle, Need::useful);
  }
}

void add_workaround(const Json& result, const fs::path& folder, Summary& summary) {
  const Json& workarounds = result.at("ways_out");
  if (workarounds.empty()) {
    const auto tried = std::ssize(result.at("ways_tried"));
    if (tried > 0)
      summary.add("workaround", fmt::format("none found in {}", counted(tried, "attempt")));
    return;
  }
  const Json& best = workarounds.front();
  summary.add("workaround",
              fmt::format("{} ({})", best.at("change").get<std::string>(), proof_of(best)));
  auto pasted = split(best.at("lines").get<std::string>(), '\n');
  std::erase(pasted, "");
  if (best.at("in_patch") == true) {
    summary.add("", "patch -p1 < " + shell_word(shown_path(folder / "workaround.patch")),
                Need::useful);
  } else if (pasted.size() <= kMostPastedLines) {
    for (const auto& line : pasted) summary.add("", line, Need::useful);
  } else {
    const bool has_page = result.contains("reproducer") || !result.at("explained_files").empty();
    summary.add("",
                fmt::format("the lines to paste are in {}", has_page ? "report.html" : "--json"),
                Need::useful);
  }
  summary.add("speed", speed_of(best, result), Need::spare);
}

std::string files_of(const Json& result, const fs::path& folder) {
  std::vector<std::string> files = {shown_path(folder / "repro.py")};
  if (!result.at("cpp_reproducer").get<std::string>().empty()) files.emplace_back("repro.cpp");
  if (!result.at("backward_reproducer").get<std::string>().empty())
    files.emplace_back("repro_backward.py");
  if (std::ranges::any_of(result.at("ways_out"),
                          [](const Json& each) { return each.at("in_patch") == true; })) {
    files.emplace_back("workaround.patch");
  }
  for (const auto& name : result.at("explained_files")) files.push_back(name);
  files.insert(files.end(), {"report.md", "report.html"});
  return in_words(files);
}

}  // namespace

std::string summary_of(const Json& result, const fs::path& folder) {
  const std::string status = result.at("status");
  if (result.at("verdict").is_null())
    return "Stopped (" + status + ") before there was a verdict.\n";
  const bool has_files = !result.value("reproducer", "").empty();
  Summary summary;
  add_verdict(result, summary);
  add_place(result, summary);
  if (result["verdict"] != "mismatch") {
    summary.add("compared", what_was_compared(result.at("compared")));
  }
  add_rounding(result, summary);
  add_triggers(result, has_files, summary);
  const auto cause = cause_of(result);
  summary.add("stage", stage_of(result) + (cause.empty() ? "" : ": " + cause));
  summary.add("kernel", kernel_of(result), Need::useful);
  summary.add("releases", releases_of(result));
  add_workaround(result, folder, summary);
  if (status != "finished")
    summary.add("stopped", status + (has_files ? "; this is the best so far"
                                               : ", before there was a reproducer"));
  summary.add("needs", join(needs_of(result), " "));
  summary.add("private", own_data_of(result));
  summary.add_notes(result.at("notes"), has_files ? 2 : 0, has_files ? "report.html" : "--json");
  if (has_files) {
    summary.add("reduced",
                fmt::format("{} -> {} ({}, {:.0f} s)", size_of(result, "before", ", "),
                            size_of(result, "after", ", "), counted(result.at("checks"), "check"),
                            result.at("seconds").get<double>()),
                Need::useful);
    summary.add("wrote", files_of(result, folder));
  } else if (!result.at("explained_files").empty()) {
    summary.add("wrote", shown_path(folder / result["explained_files"][0]));
  }
  return std::move(summary).text();
}

}  // namespace torch_reduce
