#include "oracles/scrub.h"

#include <algorithm>

#include "graph/dtype.h"
#include "graph/python/names.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '.' ||
         letter == '/' || letter == '#';
}

/// The length of the bracketed or quoted part that starts the text; 0 if there is none.
size_t enclosed_length(std::string_view text) {
  constexpr std::string_view kOpening = "([{";
  constexpr std::string_view kClosing = ")]}";
  if (text.front() == '\'' || text.front() == '"') return text.find(text.front(), 1) + 1;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (kOpening.find(text[i]) != std::string_view::npos) ++depth;
    if (depth == 0) return 0;
    if (kClosing.find(text[i]) != std::string_view::npos && --depth == 0) return i + 1;
  }
  return 0;
}

}  // namespace

std::string scrub(std::string_view message, const Graph& graph) {
  std::set<std::string, std::less<>> names = {"Float", "Double", "Half", "Long", "Int", "Bool"};
  for (const auto& [value, name] : name_values(graph)) names.insert(name);
  for (const Dtype& dtype : all_dtypes()) names.insert("torch." + std::string(dtype.name));

  std::vector<std::string> words;
  bool inside_word = false;
  while (!message.empty()) {
    // An apostrophe inside a word opens no quotation.
    const size_t enclosed = inside_word && message.front() == '\'' ? 0 : enclosed_length(message);
    const size_t letters = std::ranges::find_if_not(message, is_word_letter) - message.begin();
    const auto word = message.substr(0, letters);
    const bool varies = enclosed > 0 || names.contains(word) ||
                        word.find_first_of("0123456789/") != std::string_view::npos;
    if (varies || letters > 0) words.emplace_back(varies ? "#" : word);
    inside_word = letters > 0;
    message.remove_prefix(std::max({enclosed, letters, size_t{1}}));
  }
  return join(words, " ");
}

}  // namespace torch_reduce
