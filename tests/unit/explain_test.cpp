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
    return explanation_of(failing, failing, fault);
  }

  /// `users` is the call that was reduced to `failing`.
  Explanation explanation_of(const Graph& users, const Graph& failing, const Fault& fault) {
    UsersCall call(users);
    call.follow(users, failing, false);
    call.measure(users, tools);
    FakeOracle oracle(fault);
    GraphChecker checker(oracle, store, 2, {});
    Explanation explanation;
    explain({.failing = {failing, {}}, .users = call, .varies_compilation = false}, {}, checker,
            tools, explanation);
    return explanation;
  }

  static std::vector<std::string> titles(const Explanation& explanation) {
    std::vector<std::string> found;
    for (const auto& condition : explanation.conditions) {
      if (!condition.when.empty()) found.push_back(condition.when);
    }
    return found;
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

TEST_F(Explaining, TheConditionsAndTheirOrderAreTheSameWithManyJobs) {
  FakeOracle oracle([](const Graph& p) {
    const TensorType& x = *operand_of(p, "exp");
    return x.dtype == "float16" && x.sizes[0] > 2 && x.sizes[1] > 4;
  });
  const Failing failing{graph("return x.exp()", {"f16[3,5]"}), {}};
  const auto texts_with = [&](int jobs) {
    GraphChecker checker(oracle, store, jobs, {});
    Explanation explanation;
    explain({failing, UsersCall(failing.test_case), "", false}, {}, checker, tools, explanation);
    std::vector<std::string> texts;
    texts.reserve(explanation.conditions.size());
    for (const auto& condition : explanation.conditions) texts.push_back(condition.text);
    return texts;
  };
  const auto alone = texts_with(1);
  EXPECT_THAT(alone, ::testing::Contains(::testing::HasSubstr("> 4")));
  EXPECT_EQ(texts_with(8), alone);
}

TEST_F(Explaining, AnArgumentThatPassesOnlyAmongOnesIsNoTrigger) {
  Graph ones = graph("return x + 1", {"f32[3]"});
  ones.bases[0].fill = {.low = 1};
  const auto found = explanation_of(ones, [](const Graph& p) {
    return p.bases[0].fill != Fill{.low = 1} ||
           *p.calls.back().argument("other") == Argument{int64_t{1}};
  });
  EXPECT_THAT(factors_that_matter(found), ::testing::Not(::testing::Contains("argument")));
}

TEST_F(Explaining, NamesTheDtype) {
  const auto found = explanation_of(graph("return x.exp()", {"f16[3]"}), [](const Graph& p) {
    return operand_of(p, "exp")->dtype == "float16";
  });
  EXPECT_THAT(factors_that_matter(found), ElementsAre("dtype"));
}

TEST_F(Explaining, StatesNoBoundThatOnlyAGrowingRangeSets) {
  Graph failing = graph("return x.exp()", {"f32[4]"});
  failing.bases[0].fill = {Fill::Kind::arange};
  const auto found = explanation_of(failing, [](const Graph& p) {
    return p.bases[0].fill.kind != Fill::Kind::arange || p.input_elements() <= 20;
  });
  EXPECT_THAT(titles(found), ::testing::IsEmpty());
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
  EXPECT_THAT(titles(found), ElementsAre("softmax is not over axis -1"));
}

TEST_F(Explaining, StatesASizeRuleOnlyIfTheUsersCallMeetsIt) {
  const auto reduced = graph("return x.exp()", {"f32[2]"});
  const auto fault = [](const Graph& p) { return operand_of(p, "exp")->sizes.back() <= 3; };
  EXPECT_THAT(titles(explanation_of(graph("return x.exp()", {"f32[3]"}), reduced, fault)),
              ElementsAre("x.size(-1) <= 3"));
  EXPECT_THAT(
      factors_that_matter(explanation_of(graph("return x.exp()", {"f32[64]"}), reduced, fault)),
      ElementsAre());
}

TEST_F(Explaining, StatesADtypeOrLayoutOnlyIfTheUsersCallHasIt) {
  const auto fault = [](const Graph& p) { return operand_of(p, "exp")->dtype == "float32"; };
  const auto found = explanation_of(graph("return x.exp()", {"f16[3]"}),
                                    graph("return x.exp()", {"f32[3]"}), fault);
  EXPECT_THAT(factors_that_matter(found), ElementsAre());
}

TEST_F(Explaining, FollowsADimPastOnesThatWereDropped) {
  const auto users = graph("return x.exp()", {"f32[40,7]"});
  const auto shrunk = graph("return x.exp()", {"f32[17,1]"});
  const auto flat = graph("return x.exp()", {"f32[17]"});
  UsersCall call(users);
  call.follow(users, shrunk, false);
  call.follow(shrunk, flat, false);
  EXPECT_THAT(call.sizes_for(flat, flat.inputs()[0], 0), ElementsAre(40));
}

TEST_F(Explaining, LeadsWithAThresholdAndNotWithAnAxisThatRemovesTheWork) {
  const auto found = explanation_of(graph("return x.sum(1)", {"f32[1,101]"}), [](const Graph& p) {
    const auto axis = *find_call(p, "sum")->argument("dim")->as<List>()->front().as<int64_t>();
    return operand_of(p, "sum")->sizes.at(axis) > 100;
  });
  EXPECT_THAT(titles(found), ElementsAre("x.size(-1) > 100"));
}

TEST_F(Explaining, LeadsWithAFlag) {
  const auto failing =
      graph("return torch.ops.aten.avg_pool2d(x, [3, 3], [3, 3], [0, 0], True)", {"f32[1,3,1]"});
  const auto found = explanation_of(failing, [](const Graph& p) {
    return *find_call(p, "avg_pool2d")->argument("ceil_mode")->as<bool>() &&
           operand_of(p, "avg_pool2d")->sizes.back() % 3 == 1;
  });
  EXPECT_EQ(titles(found).at(0), "avg_pool2d has ceil_mode=True");
}

TEST_F(Explaining, FindsAFlagWhereEveryDimIsTooSmallWithoutIt) {
  const auto failing =
      graph("return torch.ops.aten.avg_pool2d(x, [2, 2], [2, 2], [0, 0], True)", {"f32[1,1,1]"});
  const auto found = explanation_of(failing, [](const Graph& p) {
    return *find_call(p, "avg_pool2d")->argument("ceil_mode")->as<bool>() &&
           operand_of(p, "avg_pool2d")->sizes.back() % 2 == 1;
  });
  EXPECT_EQ(titles(found).at(0), "avg_pool2d has ceil_mode=True");
}

TEST_F(Explaining, NamesTheLimitThatAResultExceeds) {
  const auto failing = graph("return (x * 0 + 3) * 1000000007", {"i64[2]"});
  const auto found = explanation_of(failing, [](const Graph& p) {
    const auto* factor = p.calls.back().arguments[1].as<int64_t>();
    return factor != nullptr && *factor * 3 > INT32_MAX;
  });
  EXPECT_THAT(titles(found).at(0), HasSubstr("exceeds 2**31"));
}

TEST_F(Explaining, TakesNoSizeOfOneForATrigger) {
  const auto found = explanation_of(graph("return x.exp()", {"f32[2]"}), [](const Graph& p) {
    return operand_of(p, "exp")->elements() > 1;
  });
  EXPECT_THAT(factors_that_matter(found), ElementsAre());
}

TEST_F(Explaining, SaysWhenNothingMatters) {
  const auto found = explanation_of(graph("return x.exp()", {"f32[3]"}), has_ops({"exp"}));
  EXPECT_FALSE(found.conditions.empty());
  EXPECT_THAT(factors_that_matter(found), ElementsAre());
}

/// Its race shows in the fifth run with sin, in the hundredth with cos, and otherwise never.
class LateRace : public Oracle {
 public:
  Outcome check(const Graph& graph, const Target& target, const std::stop_token&) override {
    runs += target.least_runs;
    const bool shows = (find_call(graph, "sin") != nullptr && target.least_runs >= 5) ||
                       (find_call(graph, "cos") != nullptr && target.least_runs >= 100);
    return shows ? Outcome{Verdict::mismatch, {{Kind::nondeterministic}}} : Outcome{};
  }
  int runs = 0;
};

TEST_F(Explaining, ARaceGetsAllOfItsRunsOnlyWhereAFewDoNotShowIt) {
  LateRace oracle;
  GraphChecker checker(oracle, store, 1, {});
  Experiment experiment(checker, tools, {},
                        {.kind = Kind::nondeterministic, .runs = 1000, .failing_runs = 10});
  const auto result_with = [&](const std::string& op) {
    return experiment.run({{op, graph("return x." + op + "()", {"f32[3]"})}})[0].result;
  };
  EXPECT_EQ(result_with("sin"), Trial::Result::fails);
  EXPECT_LT(oracle.runs, 100);
  EXPECT_EQ(result_with("cos"), Trial::Result::fails);
  EXPECT_EQ(result_with("tanh"), Trial::Result::passes);
}

}  // namespace
}  // namespace torch_reduce::testing
