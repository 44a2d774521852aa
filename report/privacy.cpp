#include "report/privacy.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "support/json.h"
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

std::vector<Redaction> redactions_for(const Json& result,
                                      const std::vector<std::string>& private_parts) {
  constexpr size_t kShortestSecret = 6;
  std::vector<Redaction> redactions;
  redactions.reserve(private_parts.size());
  for (const auto& part : private_parts) {
    redactions.push_back({part, "<hidden>", part.size() < kShortestSecret});
  }
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string variable = *entry;
    const auto name = variable.substr(0, variable.find('='));
    const auto value = variable.substr(std::min(name.size() + 1, variable.size()));
    if (looks_secret(name) && value.size() >= kShortestSecret)
      redactions.push_back({value, "<secret>"});
    if (name == "HOME" && value.size() > 1) redactions.push_back({value + "/", "/home/"});
    if (name == "USER" || name == "LOGNAME") redactions.push_back({value, "<user>", true});
  }
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  redactions.push_back({host.data(), "<host>", true});
  // NOLINTNEXTLINE(concurrency-mt-unsafe): reports are written from one thread.
  if (const passwd* account = getpwuid(getuid()))
    redactions.push_back({account->pw_name, "<user>", true});
  // Otherwise result.json would gain the very secrets.
  const Json texts = result.flatten();
  std::erase_if(redactions, [&](const Redaction& redaction) {
    return std::ranges::none_of(texts, [&](const Json& text) {
      return text.is_string() && contains(text.get_ref<const std::string&>(), redaction.text);
    });
  });
  return redactions;
}

std::string anonymised(std::string text, const std::vector<Redaction>& redactions) {
  for (const auto& [secret, by, is_word] : redactions) {
    if (!is_word) text = replace_all(text, secret, by);
  }
  text = without_folders(text);
  for (const auto& [word, by, is_word] : redactions) {
    if (is_word) text = replace_word(text, word, by);
  }
  return text;
}

TORCH_REDUCE_FIELDS(Redaction, text, by, is_word)

}  // namespace torch_reduce
