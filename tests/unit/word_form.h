#pragma once

// A form that the product was not written for: a word, whose letters go.

#include <gmock/gmock.h>

#include "minifier/search/engine.h"

namespace torch_reduce::search {

struct WordForm {
  using TestCase = std::string;
  using Tools = std::nullptr_t;

  std::function<Outcome(const std::string&)> oracle;

  static Tools tools() { return nullptr; }
  static size_t size_of(const std::string& word) { return word.size(); }
  static std::optional<std::string> validated(std::string word, const std::string& /*best*/) {
    return word.starts_with('(') ? std::optional(std::move(word)) : std::nullopt;
  }
  [[nodiscard]] Check check_of(const std::string& word, const Symptom& /*wanted*/) const {
    return {word, [ask = oracle, word](const std::stop_token&) { return ask(word); }};
  }
  static bool is_slow_to_check(const std::string& /*word*/) { return true; }
  static bool has_cheap_checks(const Failing<std::string>& /*best*/) { return true; }
};

using WordEngine = Engine<WordForm>;

inline std::vector<Edit<std::string>> drop_letters(
    const PassContext<std::string, std::nullptr_t>& context) {
  std::vector<Edit<std::string>> edits;
  const std::string& word = context.test_case;
  edits.reserve(word.size());
  for (size_t i = 0; i < word.size(); ++i) {
    EXPECT_FALSE(context.refused.contains("?")) << "an undecided edit was taken for refused";
    edits.push_back({word.substr(i, 1), [&word, i] { return std::string(word).erase(i, 1); }});
  }
  return edits;
}

constexpr std::array kWordPasses = {WordEngine::Pass{"letters", drop_letters}};

inline Outcome fails_with_two_vowels(const std::string& word) {
  if (word.find_first_of("aeiou") == word.find_last_of("aeiou")) return {};
  return {Verdict::mismatch, {Symptom{}}};
}

}  // namespace torch_reduce::search
