#include "report/privacy.h"

#include <fmt/format.h>

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "support/files.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0;
}

/// Leaves longer words alone, so that a user called "max" does not spoil "argmax".
std::string replace_word(std::string text, const std::string& word, const std::string& by) {
  for (size_t at = text.find(word); !word.empty() && at != std::string::npos;
       at = text.find(word, at + 1)) {
    const size_t end = at + word.size();
    const bool is_code = (at > 0 && text[at - 1] == '.') || text[end] == '(';
    if (!is_code && (at == 0 || !is_word_letter(text[at - 1])) && !is_word_letter(text[end])) {
      text.replace(at, word.size(), by);
      at += by.size() - 1;
    }
  }
  return text;
}

bool looks_secret(const std::string& name) {
  return std::ranges::any_of(std::array{"TOKEN", "SECRET", "PASS", "KEY", "CREDENTIAL", "AUTH"},
                             [&](const char* part) { return contains(name, part); });
}

/// Keeps of each absolute path its last part, or its place in a Python package.
std::string without_folders(const std::string& text) {
  constexpr std::string_view kBeforePath = " \n\t\"'`(=[,:";
  constexpr std::string_view kPackages = "-packages/";
  std::string result;
  for (size_t at = 0; at < text.size();) {
    const bool starts =
        text[at] == '/' && (at == 0 || kBeforePath.find(text[at - 1]) != std::string::npos);
    const bool is_quoted = starts && at > 0 && (text[at - 1] == '"' || text[at - 1] == '\'');
    const size_t end =
        std::min(text.find_first_of(is_quoted ? "\n\"'" : " \n\t\"'`),", at), text.size());
    const auto path = starts ? std::string_view(text).substr(at, end - at) : "";
    if (path.size() < 2 || path[1] == '/' || path[1] == '*' || path[1] == ' ' ||
        path.rfind('/') == 0) {
      result += text[at++];
      continue;
    }
    const size_t package = path.rfind(kPackages);
    result += ".../";
    result += path.substr(package == std::string::npos ? path.rfind('/') + 1
                                                       : package + kPackages.size());
    at = end;
  }
  return result;
}

}  // namespace

std::string anonymised(std::string text) {
  constexpr size_t kShortestSecret = 6;
  std::vector<std::string> users;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string variable = *entry;
    const auto name = variable.substr(0, variable.find('='));
    const auto value = variable.substr(std::min(name.size() + 1, variable.size()));
    if (looks_secret(name) && value.size() >= kShortestSecret) {
      text = replace_all(text, value, "<secret>");
    }
    if (name == "HOME" && value.size() > 1) {
      text = replace_all(text, fmt::format("{}/", value), "/home/");
    }
    if (name == "USER" || name == "LOGNAME") users.push_back(value);
  }
  text = without_folders(text);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): reports are written from one thread.
  if (const passwd* account = getpwuid(getuid())) users.emplace_back(account->pw_name);
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  text = replace_word(text, host.data(), "<host>");
  for (const auto& user : users) text = replace_word(text, user, "<user>");
  return text;
}

}  // namespace torch_reduce
