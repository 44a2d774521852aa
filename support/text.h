#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace torch_reduce {

std::string join(const std::vector<std::string>& parts, std::string_view separator);
/// "a", "a and b", "a, b and c".
std::string in_words(const std::vector<std::string>& parts, std::string_view conjunction = "and");
/// "1 op", "2 ops".
std::string counted(int64_t count, std::string_view noun);
/// Keeps empty parts, except one after the last separator.
std::vector<std::string> split(std::string_view text, char separator);
/// The runs of letters, digits and underscores.
std::set<std::string> words_in(std::string_view text);
std::string replace_all(std::string text, std::string_view from, std::string_view to);
std::string indent(std::string_view text, int spaces);
std::string first_line(std::string_view text);
/// At most that many bytes, never a part of a character, and then `ending` if any is left out.
std::string shortened(const std::string& text, size_t limit, std::string_view ending = "...");
/// Those that are not blank.
int64_t count_lines(std::string_view text);
std::string last_lines(std::string_view text, size_t count);
bool contains(std::string_view text, std::string_view part);
/// Without control characters, other than line breaks: a user's text must not drive a terminal.
std::string printable(std::string_view text);
/// Hex digits that name the bytes, the same on every machine. Not proof against deliberate
/// collisions.
std::string digest(std::string_view bytes);

}  // namespace torch_reduce
