#include "oracles/signature.h"
#include "tests/unit/fixture.h"

namespace torch_reduce::testing {
namespace {

using Symptoms = ProgramTest;

TEST_F(Symptoms, ARareFaultGetsEnoughRunsToShow) {
  EXPECT_EQ(runs_to_show({}), 1);
  // 0.75 ** 25 < 0.001
  EXPECT_GE(runs_to_show({.kind = Kind::nondeterministic, .runs = 4, .failing_runs = 1}), 25);
}

TEST_F(Symptoms, AreFiniteUnlessOneSideIsNot) {
  const auto is_finite = [](const char* actual) {
    return Symptom{.difference = Difference{.expected = "1e+308", .actual = actual}}.is_finite();
  };
  for (const char* actual : {"-2.5", "True", "1+2j"}) EXPECT_TRUE(is_finite(actual)) << actual;
  for (const char* actual : {"nan", "-inf", "1+infj"}) EXPECT_FALSE(is_finite(actual)) << actual;
}

TEST_F(Symptoms, SignaturesIgnoreWhatAReductionChanges) {
  const auto any = program("return x + 1", {"f32[1]"});
  const auto first = scrub("size 12 of 'buf3' does not fit [4, 3]", any);
  EXPECT_TRUE(same_signature(first, scrub("size 1 of 'buf0' does not fit [1]", any)));
  EXPECT_FALSE(same_signature(first, scrub("stride 1 of 'buf0' does not fit [1]", any)));
}

}  // namespace
}  // namespace torch_reduce::testing
