#include "tests/unit/word_form.h"

namespace torch_reduce::search {
namespace {

TEST(Search, ReducesAFormThatIsNoGraphWithAnyNumberOfJobs) {
  for (const int jobs : {1, 7}) {
    Checker checker(jobs, {});
    WordEngine engine(checker, {fails_with_two_vowels});
    EXPECT_EQ(engine.reduce({"(subordinate"}, kWordPasses).test_case, "(ae") << jobs;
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
  EXPECT_EQ(engine.reduce({"(?bake"}, kWordPasses).test_case, "(?ae");
  EXPECT_THAT(reported, ::testing::ElementsAre("broken"));
}

TEST(Search, OurOwnFailureIsNeverRemembered) {
  int asked = 0;
  int journalled = 0;
  const Check check{"one", [&](const std::stop_token&) {
                      return Outcome{asked++ == 0 ? Verdict::tool_failure : Verdict::noise};
                    }};
  Checker checker(1, {});
  checker.add_journal([&](auto&, auto&) { ++journalled; });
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
  first.add_journal([&](auto& key, auto& outcome) {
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
