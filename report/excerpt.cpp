#include "report/excerpt.h"

#include <iconv.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr int kLinesBefore = 9;
constexpr int kLinesAfter = 5;
constexpr size_t kLongestSourceLine = 400;

/// What a comment in the first two lines declares, by the name that iconv knows.
std::string declared_encoding(const std::vector<std::string>& lines) {
  for (size_t i = 0; i < std::min<size_t>(lines.size(), 2); ++i) {
    const std::string& line = lines[i];
    const size_t mark = std::min(line.find("coding:"), line.find("coding="));
    if (mark == std::string::npos || !first_line(line).starts_with('#')) continue;
    std::string name;
    std::istringstream(line.substr(mark + std::size("coding"))) >> name;
    return replace_all(replace_all(name, "iso_", "iso-"), "latin_", "latin-");
  }
  return "";
}

std::string in_utf8(std::string line, const std::string& encoding) {
  if (encoding.empty()) return line;
  iconv_t converter = iconv_open("UTF-8", replace_all(encoding, "latin-", "latin").c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) return line;
  std::string converted(4 * line.size(), '\0');
  char* from = line.data();
  char* to = converted.data();
  size_t left = line.size();
  size_t room = converted.size();
  iconv(converter, &from, &left, &to, &room);
  iconv_close(converter);
  return left == 0 ? converted.substr(0, converted.size() - room) : line;
}

std::string with_spaces_for_tabs(const std::string& line) {
  return replace_all(line, "\t", "    ");
}

/// Of a Python file, or of a cell as common/notebook.py names it. Empty if there is none.
std::string source_text(const std::string& name) try {
  constexpr std::string_view kCell = ":cell ";
  const size_t cell = ending_of(name) == ".py" ? std::string::npos : name.rfind(kCell);
  const fs::path file = name.substr(0, cell);
  std::error_code missing;
  if (!fs::is_regular_file(file, missing)) return "";
  std::ostringstream content;
  content << std::ifstream(file).rdbuf();
  if (cell == std::string::npos) return ending_of(file) == ".py" ? content.str() : "";
  const size_t number = std::strtoul(name.c_str() + cell + kCell.size(), nullptr, 10);
  const Json source = Json::parse(content.str()).at("cells").at(number - 1).at("source");
  return source.is_string() ? source.get<std::string>()
                            : join(source.get<std::vector<std::string>>(), "");
} catch (const Json::exception&) {
  return "";  // The notebook has changed since its run.
}

}  // namespace

TORCH_REDUCE_FIELDS(Excerpt, file, line, first_line, lines)

std::optional<Excerpt> excerpt_of(const std::string& file, int line) {
  auto text = replace_all(replace_all(source_text(file), "\r\n", "\n"), "\r", "\n");
  if (constexpr std::string_view kMark = "\xEF\xBB\xBF"; text.starts_with(kMark)) {
    text.erase(0, kMark.size());
  }
  const auto lines = split(text, '\n');
  if (text.empty() || line < 1 || line > std::ssize(lines)) return std::nullopt;
  const auto encoding = declared_encoding(lines);
  Excerpt excerpt{file, line, std::max(line - kLinesBefore, 1)};
  const auto last = std::min<ptrdiff_t>(line + kLinesAfter, std::ssize(lines));
  for (int number = excerpt.first_line; number <= last; ++number) {
    const auto decoded = with_spaces_for_tabs(in_utf8(lines[number - 1], encoding));
    excerpt.lines.push_back(printable(shortened(decoded, kLongestSourceLine)));
  }
  return excerpt;
}

std::optional<Excerpt> saved_excerpt(const Json& result) {
  return result.is_null() ? std::nullopt : result.at("excerpt").get<std::optional<Excerpt>>();
}

}  // namespace torch_reduce
