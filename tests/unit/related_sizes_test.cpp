#include "minifier/explain/explain.h"
#include "support/json.h"
#include "tests/unit/fixture.h"

namespace torch_reduce::testing {
namespace {

using SizeFault = std::function<bool(const Sizes&)>;

std::string spec_of(const Sizes& sizes) {
  return "f32" + to_text(Json(sizes));
}

class RelatedSizes : public GraphTest {
 protected:
  /// The fault sees the dims of all inputs, then the `k` of topk if there is one.
  static Fault fault_of(const SizeFault& holds) {
    return [holds](const Graph& candidate) {
      Sizes sizes;
      for (const ValueId input : candidate.inputs()) {
        std::ranges::copy(candidate.type(input).sizes, std::back_inserter(sizes));
      }
      if (const Call* topk = find_call(candidate, "topk")) {
        sizes.push_back(*topk->argument("k")->as<int64_t>());
      }
      return holds(sizes);
    };
  }

  /// The inputs once they are shrunk, and what is said of their sizes.
  std::string outcome(const std::string& body, const std::vector<std::string>& specs,
                      const SizeFault& holds) {
    const auto start = graph(body, specs);
    // Two inputs that are merged into one have too few sizes to ask about.
    const Fault fault = [&](const Graph& candidate) {
      return candidate.inputs().size() == start.inputs().size() && fault_of(holds)(candidate);
    };
    const auto after = reduce(start, fault, {"shapes", "related sizes"});
    std::string said;
    for (const Base& base : after.bases) said += to_text(Json(base.sizes));
    FakeOracle oracle(fault);
    GraphChecker checker(oracle, store, 1, {});
    Explanation explanation;
    explain({.failing = {after, {}}, .users = UsersCall(after), .varies_compilation = false}, {},
            checker, tools, explanation);
    for (const Condition& condition : explanation.conditions) {
      if (condition.factor != "size" || !condition.matters) continue;
      said += "; " + (condition.text.starts_with("fails when") ? condition.when : condition.text);
    }
    return said;
  }

  std::string of_two(int64_t x, int64_t y, const std::function<bool(int64_t, int64_t)>& holds) {
    return outcome("return torch.outer(x, y)", {spec_of({x}), spec_of({y})},
                   [&](const Sizes& sizes) { return holds(sizes[0], sizes[1]); });
  }

  std::string of_three(const Sizes& sizes, const SizeFault& holds) {
    return outcome("return x.tanh()", {spec_of(sizes)}, holds);
  }
};

TEST_F(RelatedSizes, EqualInTwoInputs) {
  EXPECT_EQ(of_two(96, 96, [](auto x, auto y) { return x == y && x > 9; }),
            "[10][10]; x.size(-1) == y.size(-1) and x.size(-1) > 9");
}

TEST_F(RelatedSizes, EqualAndNothingElse) {
  EXPECT_EQ(of_two(96, 96, [](auto x, auto y) { return x == y; }),
            "[1][1]; x.size(-1) == y.size(-1)");
}

TEST_F(RelatedSizes, EqualWithARemainder) {
  EXPECT_EQ(of_two(130, 130, [](auto x, auto y) { return x == y && x > 16 && x % 4 != 0; }),
            "[17][17]; x.size(-1) == y.size(-1) and x.size(-1) > 16 and x.size(-1) % 4 != 0");
}

TEST_F(RelatedSizes, EqualWithinARange) {
  EXPECT_EQ(of_two(12, 12, [](auto x, auto y) { return x == y && x > 7 && x <= 12; }),
            "[8][8]; x.size(-1) == y.size(-1) and x.size(-1) > 7 and x.size(-1) <= 12");
}

TEST_F(RelatedSizes, EqualAndTooLargeToMultiply) {
  EXPECT_EQ(of_three({1, 1024, 1024}, [](auto& n) { return n[1] == n[2] && n[1] > 4; }),
            "[1,5,5]; x.size(-2) == x.size(-1) and x.size(-2) > 4");
}

TEST_F(RelatedSizes, AFixedRatio) {
  EXPECT_EQ(of_two(120, 40, [](auto x, auto y) { return x == 3 * y && y > 3; }),
            "[12][4]; x.size(-1) == 3 * y.size(-1) and y.size(-1) > 3");
}

TEST_F(RelatedSizes, AnyMultiple) {
  EXPECT_EQ(of_two(96, 24, [](auto x, auto y) { return x % y == 0 && y > 4; }),
            "[5][5]; x.size(-1) % y.size(-1) == 0 and y.size(-1) > 4");
}

TEST_F(RelatedSizes, AnyLargerMultiple) {
  EXPECT_EQ(of_two(407, 37, [](auto x, auto y) { return x % y == 0 && x > y && y > 2; }),
            "[6][3]; x.size(-1) % y.size(-1) == 0 and y.size(-1) > 2 and "
            "x.size(-1) // y.size(-1) > 1");
}

TEST_F(RelatedSizes, AMultipleWithABoundOfItsOwn) {
  EXPECT_EQ(of_two(259, 37, [](auto x, auto y) { return x % y == 0 && x > 24 && y > 3; }),
            "[25][5]; x.size(-1) % y.size(-1) == 0 and y.size(-1) > 3 and x.size(-1) > 24");
}

TEST_F(RelatedSizes, ASizeAndAnArgument) {
  EXPECT_EQ(outcome("return x.topk(40)[0]", {"f32[40]"},
                    [](auto& n) { return n[0] == n[1] && n[0] > 5; }),
            "[6]; x.size(-1) == topk's k and x.size(-1) > 5");
  EXPECT_EQ(outcome("return x.topk(23)[0]", {"f32[161]"},
                    [](auto& n) { return n[0] % n[1] == 0 && n[0] > n[1] && n[1] > 3; }),
            "[8]; x.size(-1) % topk's k == 0 and topk's k > 3 and x.size(-1) // topk's k > 1");
}

TEST_F(RelatedSizes, ThreeOfThem) {
  EXPECT_EQ(
      of_three({20, 20, 20}, [](auto& n) { return n[0] == n[1] && n[1] == n[2] && n[0] > 2; }),
      "[3,3,3]; x.size(-3) == x.size(-2) and x.size(-3) == x.size(-1) and x.size(-3) > 2");
  EXPECT_EQ(
      of_three({11, 11, 77}, [](auto& n) { return n[0] == n[1] && n[2] % n[0] == 0 && n[0] > 2; }),
      "[3,3,3]; x.size(-3) == x.size(-2) and x.size(-1) % x.size(-3) == 0 and x.size(-3) > 2");
}

TEST_F(RelatedSizes, SizesThatMustMatchForTheProgramToRunAreOne) {
  EXPECT_EQ(outcome("return x @ y", {"f32[48,20]", "f32[20,48]"},
                    [](auto& n) { return n[0] == n[3] && n[0] > 6; }),
            "[7,1][1,7]; x.size(-2) == y.size(-1) and x.size(-2) > 6");
}

TEST_F(RelatedSizes, ThatAreEqualByChanceAreNotTied) {
  EXPECT_EQ(of_two(64, 64, [](auto x, auto y) { return x > 8 && y > 8; }),
            "[9][9]; x.size(-1) > 8; y.size(-1) > 8");
  EXPECT_EQ(of_two(16, 16, [](auto x, auto y) { return x == 16 && y == 16; }),
            "[16][16]; x.size(-1) == 16; y.size(-1) == 16");
  EXPECT_EQ(of_three({32, 32, 32}, [](auto& n) { return n[0] == n[2] && n[0] > 4 && n[1] == 32; }),
            "[5,32,5]; x.size(-2) == 32; x.size(-3) == x.size(-1) and x.size(-3) > 4");
}

TEST_F(RelatedSizes, InputsOfOneTypeAreMergedOnlyWhereThatTiesNothingThatMatters) {
  const auto sizes_after = [&](const std::function<bool(int64_t, int64_t, int64_t)>& holds) {
    const auto fault = [&](const Graph& candidate) {
      const Call* call = find_call(candidate, "mm");
      if (call == nullptr) return false;
      const Sizes& result = candidate.type(call->defined()[0]).sizes;
      return holds(result[0], operand_of(candidate, "mm")->sizes[1], result[1]);
    };
    std::vector<Sizes> sizes;
    const auto start = graph("return x.mm(y)", {"f32[24,24]", "f32[24,24]"});
    for (const Base& base : reduce(start, fault).bases) sizes.push_back(base.sizes);
    return to_text(Json(sizes));
  };
  EXPECT_EQ(sizes_after([](auto m, auto, auto n) { return m == n && m > 6; }), "[[7,1],[1,7]]");
  EXPECT_EQ(sizes_after([](auto, auto k, auto) { return k > 16; }), "[[1,17],[17,1]]");
  EXPECT_EQ(sizes_after([](auto m, auto k, auto n) { return std::min({m, k, n}) > 2; }), "[[3,3]]");
}

TEST_F(RelatedSizes, AnInequalityIsNotCalledAMultiple) {
  EXPECT_THAT(of_two(64, 32, [](auto x, auto y) { return x >= y && y > 8; }),
              HasSubstr("[9][9]; x.size(-1) and y.size(-1) matter together, by no simple rule"));
}

TEST_F(RelatedSizes, CostAnOrdinaryFaultOneCheckForEachSizeThatDividesAnother) {
  const auto extra = [&](const SizeFault& holds) {
    const auto start = graph("return x.tanh()", {"f32[64,64,64]"});
    reduce(start, fault_of(holds), {"shapes"});
    const int64_t without = checks;
    reduce(start, fault_of(holds), {"shapes", "related sizes"});
    return checks - without;
  };
  EXPECT_EQ(extra([](auto&) { return true; }), 0);
  EXPECT_EQ(extra([](auto& n) { return n[2] > 16; }), 0);
  EXPECT_EQ(extra([](auto& n) { return n[1] > 2 && n[2] > 16; }), 0);
  EXPECT_EQ(extra([](auto& n) { return n[1] > 1 && n[2] > 31; }), 1);
  EXPECT_EQ(extra([](auto& n) { return n[1] > 16 && n[2] > 16; }), 2);
}

TEST_F(RelatedSizes, DoNotDependOnJobs) {
  const auto start = graph("return torch.outer(x, y)", {"f32[259]", "f32[37]"});
  const auto fault = fault_of([](auto& n) { return n[0] % n[1] == 0 && n[0] > 16 && n[1] > 2; });
  EXPECT_EQ(inputs(reduce(start, fault, {"shapes", "related sizes"}, 5)),
            inputs(reduce(start, fault, {"shapes", "related sizes"}, 1)));
}

}  // namespace
}  // namespace torch_reduce::testing
