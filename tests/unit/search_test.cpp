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

constexpr std::chrono::seconds kLongestWait{60};

using WordContext = PassContext<std::string, std::nullptr_t>;

std::vector<Edit<std::string>> drop_last(const WordContext& context) {
  return {{"last", [word = context.test_case] { return word.substr(0, word.size() - 1); }}};
}

std::vector<Edit<std::string>> drop_second(const WordContext& context) {
  return {{"second", [word = context.test_case] { return std::string(word).erase(1, 1); }}};
}

TEST(Search, IdleJobsTakeTheNextPassButItsEditNeverWinsEarly) {
  std::counting_semaphore<> has_looked_ahead(0);
  const WordForm form{[&](const std::string& word) {
    if (word == "(b") has_looked_ahead.release();
    if (word == "(a") {
      EXPECT_TRUE(has_looked_ahead.try_acquire_for(kLongestWait));
    }
    return word.size() == 2 ? Outcome{Verdict::mismatch, {Symptom{}}} : Outcome{};
  }};
  Checker checker(kLeastJobsToSpare, {});
  const std::array passes = {WordEngine::Pass{"last", drop_last},
                             WordEngine::Pass{"second", drop_second}};
  EXPECT_EQ(WordEngine(checker, form).reduce({"(ab"}, passes).test_case, "(a");
}

Outcome raising(const std::string& text) {
  return {Verdict::mismatch, {Symptom::of({.type = "AcceleratorError", .text = text})}};
}

TEST(Search, ACheckThatAnotherMayHaveEndedIsMadeAgainAlone) {
  std::atomic<int> running = 0;
  std::binary_semaphore has_begun(0);
  std::binary_semaphore is_hit(0);
  const Check faulty{"faulty", [&](const std::stop_token&) {
                       ++running;
                       has_begun.release();
                       EXPECT_TRUE(is_hit.try_acquire_for(kLongestWait));
                       --running;
                       return raising("CUDA error: device-side assert triggered");
                     }};
  const Check sound{"sound", [&](const std::stop_token&) {
                      if (running == 0) return Outcome{};
                      is_hit.release();
                      return raising("CUDA error: unspecified launch failure");
                    }};
  Checker checker(2, {});
  const auto first = checker.start(faulty);
  has_begun.acquire();
  EXPECT_EQ(checker.start(sound).outcome.get().verdict, Verdict::match);
  EXPECT_EQ(first.outcome.get().verdict, Verdict::mismatch);

  const Check always{"always",
                     [](const std::stop_token&) { return raising("unspecified launch failure"); }};
  EXPECT_EQ(checker.start(always).outcome.get().verdict, Verdict::mismatch);
}

TEST(Search, ALaunchFailureIsNotTakenForAnotherErrorOfItsType) {
  const Symptom assertion = raising("CUDA error: device-side assert triggered").symptoms[0];
  const Outcome other = raising("CUDA error: unspecified launch failure");
  for (const auto precision : {Precision::as_graph, Precision::as_source, Precision::coarse}) {
    EXPECT_EQ(other.find(assertion, precision), nullptr);
  }
  EXPECT_FALSE(Checker(12, {}).has_jobs_to_spare(assertion));
  EXPECT_TRUE(Checker(12, {}).has_jobs_to_spare({}));
}

}  // namespace
}  // namespace torch_reduce::search
