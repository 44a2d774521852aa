// A fault stays the same fault while its graph shrinks.

#include <random>

#include "tests/unit/fixture.h"

namespace torch_reduce::testing {
namespace {

/// Each run goes wrong, and always in the same way, with a chance that depends on the graph.
class RacingOracle : public Oracle {
 public:
  RacingOracle(std::function<double(const Graph&)> chance, unsigned seed)
      : chance_(std::move(chance)), random_(seed) {}

  Outcome check(const Graph& graph, const Target& target, const std::stop_token&) override {
    const int runs = target.least_runs;
    const int failing = std::binomial_distribution(runs, chance_(graph))(random_);
    if (failing == 0) return {};
    const Kind kind = failing == runs ? Kind::value : Kind::nondeterministic;
    return {Verdict::mismatch, {Symptom{.kind = kind, .runs = runs, .failing_runs = failing}}};
  }

 private:
  std::function<double(const Graph&)> chance_;
  std::mt19937 random_;
};

class Races : public GraphTest, public ::testing::WithParamInterface<unsigned> {
 protected:
  Failing reduced(const std::function<double(const Graph&)>& chance) {
    const auto start = graph("return x.sin().tanh().cos()", {"f32[4096]"});
    RacingOracle oracle(
        [&](const Graph& candidate) {
          return has_ops({"tanh"})(candidate) ? chance(candidate) : 0;
        },
        GetParam());
    GraphChecker checker(oracle, store, 1, {});
    const Symptom first{
        .kind = Kind::nondeterministic, .runs = 300, .failing_runs = int(300 * chance(start))};
    return GraphEngine(checker, tools, {}).reduce({start, first});
  }
};

TEST_P(Races, OneThatFadesWithSizeStillShowsOftenAtTheEnd) {
  const auto chance = [](const Graph& p) { return 0.9 * double(p.input_elements()) / 4096; };
  const auto [after, symptom] = reduced(chance);
  EXPECT_EQ(symptom.kind, Kind::nondeterministic);
  EXPECT_GT(chance(after), 0.05);
  EXPECT_LT(after.input_elements(), 1100);
  // The later passes were not lost to a rate that is hard to see.
  EXPECT_EQ(after.op_count(), 1);
  EXPECT_THAT(inputs(after), HasSubstr("ones"));
  EXPECT_TRUE(after.calls[0].readable);
}

TEST_P(Races, OneThatIsNearlyAlwaysLostShrinksAsARace) {
  const auto [after, symptom] = reduced([](const Graph&) { return 0.98; });
  EXPECT_EQ(symptom.kind, Kind::nondeterministic);
  EXPECT_EQ(inputs(after) + "; " + text(after), "x = ones(1); return tanh(x)");
}

TEST_P(Races, OneIsNotTradedForASteadyFaultOfSmallSizes) {
  const auto [after, symptom] =
      reduced([](const Graph& p) { return p.input_elements() > 32 ? 0.5 : 1; });
  EXPECT_EQ(symptom.kind, Kind::nondeterministic);
  EXPECT_EQ(after.input_elements(), 33);
}

INSTANTIATE_TEST_SUITE_P(Seeded, Races, ::testing::Range(0U, 5U));

/// `tanh` gives wrong values, and `copy_` may be lost. Either shows in all that depends on it.
class SpreadingOracle : public Oracle {
 public:
  explicit SpreadingOracle(std::set<std::string> wrong_ops) : wrong_ops_(std::move(wrong_ops)) {}

  Outcome check(const Graph& graph, const Target&, const std::stop_token&) override {
    std::set<int> wrong_storages;
    const auto is_wrong = [&](ValueId value) {
      return wrong_storages.contains(graph.type(value).storage);
    };
    for (const Call& call : graph.calls) {
      if (wrong_ops_.contains(call.op->base_name()) ||
          std::ranges::any_of(call.operands(), is_wrong)) {
        for (const ValueId value : call.defined()) wrong_storages.insert(graph.type(value).storage);
      }
    }
    Outcome outcome;
    const auto note = [&](Kind kind, Section section, const std::vector<ValueId>& values) {
      const auto wrong = std::ranges::find_if(values, is_wrong);
      if (wrong == values.end()) return;
      outcome.verdict = Verdict::mismatch;
      outcome.symptoms.push_back(
          {.kind = kind, .difference = Difference{section, int(wrong - values.begin())}});
    };
    note(Kind::mutation, Section::inputs, graph.inputs());
    note(Kind::value, Section::outputs, graph.outputs);
    return outcome;
  }

 private:
  std::set<std::string> wrong_ops_;
};

class Writes : public GraphTest {
 protected:
  std::string reduced(const std::string& body, std::set<std::string> wrong_ops) {
    const auto start = graph(body, {"f32[4]", "f32[4]"});
    SpreadingOracle oracle(std::move(wrong_ops));
    GraphChecker checker(oracle, store, 1, {});
    const Symptom first = checker.check(start, {}).symptoms.at(0);
    EXPECT_EQ(first.kind, Kind::mutation);
    const auto [after, symptom] = GraphEngine(checker, tools, {}).reduce({start, first});
    return to_string(symptom.kind) + ": " + text(after);
  }
};

TEST_F(Writes, GoWhereWhatIsWrittenIsWrongAlready) {
  for (const char* body :
       {"x.copy_(y.tanh().sin()); return x * 2", "x.add_(y.tanh()); return y + 1",
        "x[1:].mul_(y.tanh()[1:]); x.relu_(); return y + 1"}) {
    EXPECT_THAT(reduced(body, {"tanh"}), HasSubstr("value: return tanh(")) << body;
  }
}

TEST_F(Writes, GoWhereTheOpIsAsWrongOutOfPlace) {
  EXPECT_EQ(reduced("x.tanh_(); return y + 1", {"tanh", "tanh_"}), "value: return tanh(x)");
}

TEST_F(Writes, StayWhereOnlyTheWriteIsWrong) {
  EXPECT_EQ(reduced("x.tanh_(); return x + y", {"tanh_"}), "mutation: x.tanh_()");
}

TEST_F(Writes, AreNotTradedForAnotherWrongValue) {
  EXPECT_THAT(reduced("x.copy_(y.sin()); return y.tanh()", {"copy_", "tanh"}),
              HasSubstr("mutation: x.copy_("));
}

}  // namespace
}  // namespace torch_reduce::testing
