// The engine and the checker on a form that they were not written for: a word, whose letters go.

#include <gmock/gmock.h>

#include "minifier/search/engine.h"

namespace torch_reduce::search {
namespace {

struct WordForm {
  using Program = std::string;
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
};

using WordEngine = Engine<WordForm>;

std::vector<Edit<std::string>> drop_letters(
    const Situation<std::string, std::nullptr_t>& situation) {
  std::vector<Edit<std::string>> edits;
  const std::string& word = situation.program;
  edits.reserve(word.size());
  for (size_t i = 0; i < word.size(); ++i) {
    EXPECT_FALSE(situation.refused.contains("?")) << "an undecided edit was taken for refused";
    edits.push_back({word.substr(i, 1), [&word, i] { return std::string(word).erase(i, 1); }});
  }
  return edits;
}

constexpr std::array kWordPasses = {WordEngine::Pass{"letters", drop_letters}};

Outcome fails_with_two_vowels(const std::string& word) {
  if (word.find_first_of("aeiou") == word.find_last_of("aeiou")) return {};
  return {Verdict::mismatch, {Symptom{}}};
}

TEST(Search, ReducesAFormThatIsNoGraphWithAnyNumberOfJobs) {
  for (const int jobs : {1, 7}) {
    Checker checker(jobs, {});
    WordEngine engine(checker, {fails_with_two_vowels});
    EXPECT_EQ(engine.reduce({"(subordinate"}, kWordPasses).program, "(ae") << jobs;
  }
}

TEST(Search, OurOwnFailureKeepsTheLargerProgramAndIsReported) {
  const WordForm form{[](const std::string& word) {
    if (word.find('?') != std::string::npos) return fails_with_two_vowels(word);
    return Outcome{.verdict = Verdict::tool_failure, .message = "broken"};
  }};
  std::set<std::string> reported;
  Checker checker(1, {});
  WordEngine engine(checker, form,
                    {.on_undecided = [&](const Outcome& said) { reported.insert(said.message); }});
  EXPECT_EQ(engine.reduce({"(?bake"}, kWordPasses).program, "(?ae");
  EXPECT_THAT(reported, ::testing::ElementsAre("broken"));
}

TEST(Search, OurOwnFailureIsNeverRemembered) {
  int asked = 0;
  int journalled = 0;
  const Check check{"one", [&](const std::stop_token&) {
                      return Outcome{asked++ == 0 ? Verdict::tool_failure : Verdict::noise};
                    }};
  Checker checker(1, {});
  checker.set_journal([&](auto&, auto&) { ++journalled; });
  EXPECT_EQ(checker.start(check).outcome.get().verdict, Verdict::tool_failure);
  EXPECT_EQ(journalled, 0);
  EXPECT_EQ(checker.start(check).outcome.get().verdict, Verdict::noise);
  EXPECT_EQ(checker.start(check).outcome.get().verdict, Verdict::noise);
  EXPECT_EQ(asked, 2);
}

TEST(Search, AnEarlierRunIsTrustedOnlyUnderTheSameCircumstances) {
  int asked = 0;
  const Check check{"one", [&](const std::stop_token&) {
                      return Outcome{asked++ == 0 ? Verdict::noise : Verdict::match};
                    }};
  Checker first(1, {}, "PyTorch 1");
  Checker same(1, {}, "PyTorch 1");
  Checker other(1, {}, "PyTorch 2");
  first.set_journal([&](auto& key, auto& outcome) {
    same.remember(key, outcome);
    other.remember(key, outcome);
  });
  first.start(check).outcome.wait();
  EXPECT_EQ(same.start(check).outcome.get().verdict, Verdict::noise);
  EXPECT_EQ(other.start(check).outcome.get().verdict, Verdict::match);
}

TEST(Search, AnInconclusiveCheckIsRetriedWithFewerJobs) {
  int asked = 0;
  Checker checker(4, {});
  const auto pending =
      checker.start({"one", [&](const std::stop_token&) {
                       return Outcome{asked++ == 0 ? Verdict::inconclusive : Verdict::match};
                     }});
  EXPECT_EQ(pending.outcome.get().verdict, Verdict::match);
  EXPECT_EQ(checker.jobs(), 3);
}

}  // namespace
}  // namespace torch_reduce::search
