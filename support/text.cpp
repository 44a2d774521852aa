#include "support/text.h"

#include <fmt/format.h>

#include <algorithm>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "support/json.h"

namespace torch_reduce {

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

std::string in_words(const std::vector<std::string>& parts, std::string_view conjunction) {
  if (parts.size() < 2) return join(parts, "");
  return fmt::format("{} {} {}", join({parts.begin(), parts.end() - 1}, ", "), conjunction,
                     parts.back());
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::set<std::string> words_in(std::string_view text) {
  const auto is_letter = [](unsigned char letter) {
    return letter == '_' || letter > 127 || std::isalnum(letter) != 0;
  };
  std::set<std::string> words;
  for (auto start = text.begin(); start != text.end();) {
    const auto end = std::find_if_not(start, text.end(), is_letter);
    if (end != start) words.emplace(start, end);
    start = std::find_if(end, text.end(), is_letter);
  }
  return words;
}

std::string replace_all(std::string text, std::string_view from, std::string_view to) {
  if (from.empty()) return text;
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string indent(std::string_view text, int spaces) {
  std::string indented;
  for (const auto& line : split(text, '\n')) {
    indented += std::string(line.empty() ? 0 : spaces, ' ') + line + "\n";
  }
  return indented;
}

std::string first_line(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \n"), text.size()));
  return std::string(text.substr(0, text.find('\n')));
}

std::string shortened(const std::string& text, size_t limit, std::string_view ending) {
  if (text.size() <= limit) return text;
  while (limit > 0 && (static_cast<unsigned char>(text[limit]) & 0xC0U) == 0x80U) --limit;
  return text.substr(0, limit).append(ending);
}

int64_t count_lines(std::string_view text) {
  return std::ranges::count_if(split(text, '\n'), [](const std::string& line) {
    return line.find_first_not_of(" \t\r") != std::string::npos;
  });
}

std::string last_lines(std::string_view text, size_t count) {
  const auto lines = split(text, '\n');
  const auto kept = static_cast<ptrdiff_t>(std::min(count, lines.size()));
  return join({lines.end() - kept, lines.end()}, "\n");
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string digest(std::string_view bytes) {
  const auto hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string printable(std::string_view text) {
  // Bytes that are not UTF-8 go first: a terminal can take one for a control character.
  std::string safe = Json::parse(to_text(Json(text)));
  for (size_t i = 0; i < safe.size(); ++i) {
    const auto byte = static_cast<unsigned char>(safe[i]);
    if ((byte < ' ' && byte != '\n') || byte == 0x7F) safe[i] = ' ';
    if (byte == 0xC2 && static_cast<unsigned char>(safe[i + 1]) < 0xA0) safe.replace(i, 2, " ");
  }
  return safe;
}

}  // namespace torch_reduce
