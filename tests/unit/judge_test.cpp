#include "oracles/signature.h"
#include "tests/unit/fixture.h"

namespace torch_reduce::testing {
namespace {

class Judging : public ProgramTest {
 protected:
  Outcome compare(const std::string& eager, const std::vector<std::string>& compiled,
                  const std::string& spec, const Target& target = {}) {
    std::vector<Program> subjects;
    subjects.reserve(compiled.size());
    for (const auto& body : compiled) subjects.push_back(program(body, {spec}));
    return judge_against(program(eager, {spec}), subjects, store, target);
  }

  std::string finding(const std::string& eager, const std::string& compiled,
                      const std::string& spec) {
    const auto outcome = compare(eager, {compiled}, spec);
    return outcome.symptoms.empty() ? to_string(outcome.verdict)
                                    : to_string(outcome.symptoms[0].kind);
  }
};

TEST_F(Judging, EqualResultsMatch) {
  EXPECT_EQ(finding("return x.log()", "return x.log()", "f32[9]"), "match");
}

TEST_F(Judging, OneWrongElementInAMillionCounts) {
  const auto outcome =
      compare("return x.sin()", {"a = x.sin(); a[777].add_(0.001); return a"}, "f32[1000000]");
  ASSERT_EQ(outcome.verdict, Verdict::mismatch);
  EXPECT_EQ(outcome.symptoms[0].difference->wrong_elements, 1);
  EXPECT_THAT(outcome.symptoms[0].difference->worst, ElementsAre(777));
}

TEST_F(Judging, IntegersAreExact) {
  EXPECT_EQ(finding("return x + 100000", "return x + 100001", "i64[3]"), "value");
}

TEST_F(Judging, WhereNanStandsCounts) {
  EXPECT_EQ(finding("return x.log()", "return x.log().nan_to_num()", "f32[9]"), "value");
}

TEST_F(Judging, AnInputThatIsWrittenToHasNoGradient) {
  const auto trainable = [&](const std::string& added) {
    auto made = program("return x.add_(" + added + ") * 2", {"f32[3]", "f32[3]"});
    made.differentiable = {made.inputs()[1]};
    return evaluator->typed(made).value();
  };
  const auto outcome = judge_against(trainable("y"), {trainable("y + (y - y.detach())")}, store,
                                     {.gradients = true});
  ASSERT_EQ(outcome.symptoms.size(), 1);
  EXPECT_TRUE(outcome.symptoms[0].message.starts_with("the gradient of y"));
}

TEST_F(Judging, AReorderedSumIsNoise) {
  EXPECT_EQ(finding("return (x * 1000 - (x * 1000).mean()).sum()",
                    "return (x * 1000 - (x * 1000).mean()).view(100, -1).sum(0).flip(0).sum()",
                    "f32[100000]"),
            "noise");
}

TEST_F(Judging, RoundingReachesComplexNumbersAndStridedViews) {
  EXPECT_EQ(
      finding("return ((x.conj() * 0.1) * 10).real > x.real", "return x.real > x.real", "c64[500]"),
      "noise");
  EXPECT_EQ(finding("a = x.clone()[::2]; return a.mul_(0.1).mul_(10) > x[::2]",
                    "return x[::2] > x[::2]", "f32[1000]"),
            "noise");
}

TEST_F(Judging, RoundingDoesNotExplainAnOverflow) {
  EXPECT_EQ(
      finding("return (x * 0 + 1) * 3.4028234e38", "return (x * 0 + 2) * 3.4028234e38", "f32[9]"),
      "value");
}

TEST_F(Judging, WiderIntermediatesAreNoise) {
  EXPECT_EQ(finding("return (x + 100) - 100", "return ((x.float() + 100) - 100).half()", "f16[50]"),
            "noise");
}

TEST_F(Judging, AComparisonOfRoundingErrorsIsNoise) {
  EXPECT_EQ(finding("return (x * 0.1) * 10 > x", "return x > x", "f32[500]"), "noise");
}

TEST_F(Judging, MetadataComesBeforeValues) {
  EXPECT_EQ(finding("return x + 1", "return (x + 1).double()", "f32[3]"), "metadata");
  EXPECT_EQ(finding("return x * 1", "return x.view(3)", "f32[3]"), "metadata");
  EXPECT_EQ(finding("return x.t() + 1", "return (x.t() + 1).contiguous()", "f32[2,3]"), "metadata");
}

TEST_F(Judging, ALostWriteIsAMutation) {
  EXPECT_EQ(finding("x.add_(1); return x + 0", "return x + 1", "f32[3]"), "mutation");
}

TEST_F(Judging, RunsThatDifferAreNondeterministic) {
  const std::string right = "return x + 1";
  const auto outcome = compare(right, {right, "return x + 2", right, right}, "f32[3]");
  ASSERT_EQ(outcome.verdict, Verdict::mismatch);
  EXPECT_EQ(outcome.symptoms[0].kind, Kind::nondeterministic);
  EXPECT_EQ(outcome.symptoms[0].failing_runs, 1);
  EXPECT_GE(runs_to_show(outcome.symptoms[0]), 17);  // 0.75 ** 17 < 0.01
}

TEST_F(Judging, AUsersToleranceReplacesTheRuleButRoundingIsStillNamed) {
  EXPECT_NE(compare("return x + 1", {"return x + 1.01"}, "f32[3]", {.atol = 0.1}).verdict,
            Verdict::mismatch);
  const auto strict =
      compare("return (x + 100) - 100", {"return x + 0"}, "f32[50]", {.rtol = 0, .atol = 1e-9});
  ASSERT_EQ(strict.verdict, Verdict::mismatch);
  EXPECT_TRUE(strict.symptoms[0].is_rounding);
}

TEST_F(Judging, SignaturesIgnoreWhatAReductionChanges) {
  const auto any = program("return x + 1", {"f32[1]"});
  const auto first = scrub("size 12 of 'buf3' does not fit [4, 3]", any);
  EXPECT_TRUE(same_signature(first, scrub("size 1 of 'buf0' does not fit [1]", any)));
  EXPECT_FALSE(same_signature(first, scrub("stride 1 of 'buf0' does not fit [1]", any)));
}

}  // namespace
}  // namespace torch_reduce::testing
