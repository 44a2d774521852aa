#include <atomic>
#include <semaphore>

#include "minifier/diagnosis.h"
#include "minifier/editing/rewrite.h"
#include "minifier/size_order.h"
#include "tests/unit/fixture.h"

namespace torch_reduce::testing {
namespace {

constexpr std::chrono::seconds kPatience{60};

class EngineTest : public GraphTest {
 protected:
  Graph deep(int layers) {
    const auto loop = "for _ in range(" + std::to_string(layers) + "):\n  x = (x @ y).relu() + x\n";
    return graph(loop + "x = x.tanh()\n" + loop + "return x.cos()", {"f32[3,8]", "f32[8,8]"});
  }
};

/// Says what `answer` does, given how often it has been asked.
class ScriptedOracle : public Oracle {
 public:
  explicit ScriptedOracle(std::function<Outcome(const Graph&, int)> answer)
      : answer_(std::move(answer)) {}
  Outcome check(const Graph& graph, const Target&, const std::stop_token&) override {
    return answer_(graph, asked++);
  }
  std::atomic<int> asked = 0;

 private:
  std::function<Outcome(const Graph&, int)> answer_;
};

TEST_F(EngineTest, ReachesTwoDistantOps) {
  const auto after = reduce(deep(20), has_ops({"tanh", "cos"}));
  EXPECT_EQ(after.op_count(), 2);
  EXPECT_EQ(after.input_elements(), 1);
}

TEST_F(EngineTest, TheResultDoesNotDependOnJobs) {
  const auto start = deep(10);
  const auto fault = has_ops({"tanh", "relu"});
  const auto alone = reduce(start, fault, {}, 1);
  const auto together = reduce(start, fault, {}, 7);
  EXPECT_EQ(inputs(together) + text(together), inputs(alone) + text(alone));
}

TEST_F(EngineTest, NoSingleEditOfTheResultStillFails) {
  const auto fault = has_ops({"matmul", "tanh"});
  const auto after = reduce(deep(5), fault);
  const std::set<std::string> refused;
  const Symptom symptom;
  const PassContext context{after, symptom, tools, refused};
  for (const Pass& pass : all_passes()) {
    for (const Edit& edit : pass.list_edits(context)) {
      auto candidate = edit.apply();
      if (candidate) candidate = validated(*candidate, *evaluator);
      EXPECT_FALSE(candidate && size_of(*candidate, store) < size_of(after, store) &&
                   fault(*candidate))
          << pass.name << ": " << edit.label;
    }
  }
}

TEST_F(EngineTest, ChecksHardlyGrowWithDepth) {
  reduce(deep(10), has_ops({"tanh"}));
  const auto shallow = checks;
  reduce(deep(100), has_ops({"tanh"}));
  EXPECT_LE(checks, shallow * 3 / 2);
}

TEST_F(EngineTest, NeverTradesOneExceptionForAnother) {
  ScriptedOracle oracle([](const Graph& candidate, int) {
    const char* signature = find_call(candidate, "tanh") != nullptr ? "first" : "second";
    return Outcome{Verdict::mismatch, {Symptom{Kind::exception, signature}}};
  });
  GraphChecker checker(oracle, store, 1, {});
  const auto after = GraphEngine(checker, tools, {}).reduce({deep(3), {Kind::exception, "first"}});
  EXPECT_EQ(text(after.test_case), "return tanh(x)");
}

TEST_F(EngineTest, AStopLeavesTheBestSoFar) {
  FakeOracle oracle(has_ops({"tanh"}));
  std::stop_source stop;
  GraphChecker checker(oracle, store, 1, stop.get_token());
  const auto start = deep(5);
  int64_t best = start.op_count();
  const GraphEngine::Events events{.on_smaller = [&](const Failing& failing, const Pass&) {
    best = failing.test_case.op_count();
    stop.request_stop();
  }};
  EXPECT_THROW(GraphEngine(checker, tools, {}, events).reduce({start, {}}), Stopped);
  EXPECT_LT(best, start.op_count());
}

TEST_F(EngineTest, TheCheckerAsksOnceAndRemembersEarlierRuns) {
  ScriptedOracle oracle([](const Graph&, int) { return Outcome{Verdict::noise}; });
  const auto candidate = deep(1);
  GraphChecker first(oracle, store, 2, {});
  GraphChecker resumed(oracle, store, 2, {});
  first.add_journal([&](auto& key, auto& outcome) { resumed.remember(key, outcome); });
  first.check(candidate, {});
  first.check(candidate, {});
  EXPECT_EQ(resumed.check(candidate, {}).verdict, Verdict::noise);
  EXPECT_EQ(oracle.asked, 1);
}

TEST_F(EngineTest, OpsAndShapesGoBeforeTheVerdictIsIn) {
  const auto model = deep(20);
  std::counting_semaphore<> is_smallest(0);
  ScriptedOracle oracle([&](const Graph& candidate, int) {
    if (candidate.op_count() == model.op_count()) {
      EXPECT_TRUE(is_smallest.try_acquire_for(kPatience));
    }
    if (find_call(candidate, "tanh") == nullptr) return Outcome{};
    if (candidate.op_count() == 1 && candidate.input_elements() == 1) is_smallest.release();
    return Outcome{Verdict::mismatch, {Symptom{.difference = Difference{}}}};
  });
  GraphChecker checker(oracle, store, 2, {});
  const auto found =
      diagnose(model, GradMode::known, {}, checker, tools, HeadStart{[](const Failing&) {}});
  const auto after = GraphEngine(checker, tools, {}).reduce(found.failing.value());
  EXPECT_EQ(text(after.test_case), "return tanh(x)");
}

TEST_F(EngineTest, ASmallGraphWithAKnownFaultIsReducedBeforeItsVerdictToo) {
  const auto model = graph("return x.sin().tanh().cos()", {"f32[3]"});
  const Symptom raised = Symptom::of({.stage = Raised::Stage::compile, .type = "KeyError"});
  std::counting_semaphore<> is_smallest(0);
  ScriptedOracle oracle([&](const Graph& candidate, int asked) {
    if (asked == 0 && candidate.op_count() == model.op_count()) {
      EXPECT_TRUE(is_smallest.try_acquire_for(kPatience));
    }
    if (find_call(candidate, "tanh") == nullptr) return Outcome{};
    if (candidate.op_count() == 1) is_smallest.release();
    return Outcome{Verdict::mismatch, {raised}};
  });
  GraphChecker checker(oracle, store, search::kLeastJobsToSpare, {});
  const HeadStart head_start{[](const Failing&) {}, raised};
  EXPECT_TRUE(diagnose(model, GradMode::known, {}, checker, tools, head_start).failing);
}

TEST_F(EngineTest, AFaultOfAPartAloneIsNoVerdict) {
  const auto model = deep(20);
  std::counting_semaphore<> has_part(0);
  ScriptedOracle oracle([&](const Graph& candidate, int) {
    if (candidate.op_count() == model.op_count()) {
      EXPECT_TRUE(has_part.try_acquire_for(kPatience));
      return Outcome{};
    }
    has_part.release();
    return Outcome{Verdict::mismatch, {Symptom{}}};
  });
  GraphChecker checker(oracle, store, 2, {});
  const auto found =
      diagnose(model, GradMode::known, {}, checker, tools, HeadStart{[](const Failing&) {}});
  EXPECT_EQ(found.outcome.verdict, Verdict::match);
  EXPECT_FALSE(found.failing);
}

TEST_F(EngineTest, OurOwnFailureInTrainingModeIsNoMatch) {
  auto model = graph("return x.sin()", {"f32[3]"});
  model.differentiable = {model.inputs()[0]};
  ScriptedOracle oracle([](const Graph& candidate, int) {
    if (candidate.differentiable.empty()) return Outcome{};
    return Outcome{.verdict = Verdict::tool_failure, .message = "broken"};
  });
  GraphChecker checker(oracle, store, 1, {});
  EXPECT_EQ(error_of([&] { diagnose(model, GradMode::unknown, {}, checker, tools); }),
            "cannot check the model: broken");
}

TEST_F(EngineTest, BehindNoiseALargeModelShowsItsResultsASegmentAtATime) {
  const auto model = graph("for _ in range(7):\n  x = x.neg()\nreturn x", {"f32[4096,4096]"});
  std::vector<size_t> exposed;
  ScriptedOracle oracle([&](const Graph& candidate, int) {
    exposed.push_back(candidate.outputs.size());
    return Outcome{.verdict = Verdict::noise, .is_loud = true};
  });
  GraphChecker checker(oracle, store, 1, {});
  EXPECT_FALSE(diagnose(model, GradMode::known, {}, checker, tools).failing);
  // The whole, its two kinds of call apart, and the segments.
  EXPECT_EQ(exposed, (std::vector<size_t>{1, 2, 4, 3}));
}

TEST_F(EngineTest, BehindNoiseAFaultThatNeedsFusionIsFound) {
  const auto model = graph("return (x + 100).sum(0).sin()", {"f32[4,3]"});
  ScriptedOracle oracle([](const Graph& candidate, int) {
    const auto shows = [&](const char* op) {
      return std::ranges::count(candidate.outputs, find_call(candidate, op)->defined()[0]) > 0;
    };
    if (shows("add") || !shows("sum")) return Outcome{.verdict = Verdict::noise, .is_loud = true};
    return Outcome{Verdict::mismatch, {Symptom{.difference = Difference{}}}};
  });
  GraphChecker checker(oracle, store, 1, {});
  EXPECT_TRUE(diagnose(model, GradMode::known, {}, checker, tools).failing);
}

}  // namespace
}  // namespace torch_reduce::testing
