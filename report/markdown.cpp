#include "report/markdown.h"

#include <fmt/format.h>

#include "support/text.h"

namespace torch_reduce {

std::string markdown_text(std::string_view text) {
  constexpr std::string_view kMarkup = "\\`*_[]|~#$";
  std::string safe;
  for (const char letter : printable(text)) {
    if (letter == '\n') {
      safe += ' ';
    } else if (letter == '<') {
      safe += "&lt;";
    } else if (letter == '&') {
      safe += "&amp;";
    } else if (letter == '@') {
      safe += "@&#8203;";  // A backslash would not stop GitHub from notifying somebody.
    } else {
      if (kMarkup.find(letter) != std::string_view::npos) safe += '\\';
      safe += letter;
    }
  }
  return safe;
}

std::string markdown_code(std::string_view code, std::string_view language) {
  std::string fence = "```";
  while (contains(code, fence)) fence += '`';
  return fmt::format("{}{}\n{}{}{}", fence, language, code, code.ends_with('\n') ? "" : "\n",
                     fence);
}

}  // namespace torch_reduce
