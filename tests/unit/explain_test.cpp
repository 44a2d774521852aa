#include "minifier/explain/explain.h"

#include "minifier/explain/size_rule.h"
#include "tests/unit/fixture.h"

namespace torch_reduce::testing {
namespace {

std::string rule_for(int64_t failing, const std::function<bool(int64_t)>& fails) {
  const auto rule = find_size_rule(failing, [&](const std::set<int64_t>& sizes) {
    SizePoints points;
    for (const int64_t size : sizes) points[size] = fails(size);
    return points;
  });
  return rule ? rule->text("n") : "no rule";
}

TEST(SizeRules, FindThresholdsAndRemainders) {
  EXPECT_THAT(rule_for(17, [](int64_t n) { return n > 16 && n % 4 != 0; }),
              HasSubstr("n > 16 and n % 4 != 0"));
  EXPECT_THAT(rule_for(100, [](int64_t n) { return n > 99; }), HasSubstr("n > 99"));
  EXPECT_THAT(rule_for(8, [](int64_t n) { return n % 8 == 0; }), HasSubstr("n % 8 == 0"));
}

TEST(SizeRules, AreNotStatedWhereFreshPointsRefuteThem) {
  EXPECT_EQ(rule_for(17, [](int64_t n) { return n == 17 || n * n % 23 < 11; }), "no rule");
}

class Explaining : public GraphTest {
 protected:
  Explanation explanation_of(const Graph& failing, const Fault& fault) {
    FakeOracle oracle(fault);
    GraphChecker checker(oracle, store, 2, {});
    Explanation explanation;
    explain({.failing = {failing, {}}, .varies_compilation = false}, {}, checker, tools,
            explanation);
    return explanation;
  }

  static std::vector<std::string> factors_that_matter(const Explanation& explanation) {
    std::vector<std::string> factors;
    for (const auto& condition : explanation.conditions) {
      EXPECT_FALSE(condition.trials.empty()) << condition.text;
      if (condition.matters) factors.push_back(condition.factor);
    }
    return factors;
  }
};

TEST_F(Explaining, NamesTheDtype) {
  const auto found = explanation_of(graph("return x.exp()", {"f16[3]"}), [](const Graph& p) {
    return operand_of(p, "exp")->dtype == "float16";
  });
  EXPECT_THAT(factors_that_matter(found), ElementsAre("dtype"));
}

TEST_F(Explaining, NamesAnAxis) {
  const auto found = explanation_of(graph("return x.cumsum(1)", {"f32[2,2]"}), [](const Graph& p) {
    const auto axis = *find_call(p, "cumsum")->argument("dim")->as<int64_t>();
    return axis == 1 || axis == -1;
  });
  EXPECT_THAT(factors_that_matter(found), ElementsAre("argument"));
}

TEST_F(Explaining, BlamesTheAxisOfAnOpAndNotThatOfAView) {
  const auto failing = graph("return x.transpose(1, 2).softmax(-2)", {"f32[2,2,2,2]"});
  const auto found = explanation_of(failing, [](const Graph& p) {
    return *find_call(p, "softmax")->argument("dim")->as<int64_t>() != -1 &&
           *find_call(p, "transpose")->argument("dim0")->as<int64_t>() == 1;
  });
  std::vector<std::string> for_titles;
  for (const auto& condition : found.conditions) {
    if (!condition.when.empty()) for_titles.push_back(condition.when);
  }
  EXPECT_THAT(for_titles, ElementsAre("softmax is not over axis -1"));
}

TEST_F(Explaining, SaysWhenNothingMatters) {
  const auto found = explanation_of(graph("return x.exp()", {"f32[3]"}), has_ops({"exp"}));
  EXPECT_FALSE(found.conditions.empty());
  EXPECT_THAT(factors_that_matter(found), ElementsAre());
}

}  // namespace
}  // namespace torch_reduce::testing
