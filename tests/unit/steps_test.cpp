#include "graph/serialise.h"
#include "minifier/editing/rewrite.h"
#include "support/json.h"
#include "tests/unit/fixture.h"

namespace torch_reduce::testing {
namespace {

class StepsTest : public GraphTest {
 protected:
  /// `x` is new in each call and `y` lasts.
  Graph after(const std::vector<Step>& earlier) {
    Graph start = graph("return torch.tanh(x * 2) + y", {"float32[12,4]", "float32[4]"});
    start.steps = {.last_call = 60, .earlier = earlier, .lasting = {start.inputs()[1]}};
    return start;
  }
};

TEST_F(StepsTest, OnlyTheCallThatMattersStaysAndShrinksWithTheLast) {
  const auto has_other_size = [](const Graph& graph) {
    return find_call(graph, "tanh") != nullptr &&
           std::ranges::any_of(graph.steps.earlier, [](auto& step) { return !step.sizes.empty(); });
  };
  const Graph start = after({{.call = 1, .times = 40},
                             {.call = 41, .sizes = {{12, 30}}, .runs_backward = true},
                             {.call = 42, .times = 18}});
  const Graph end = reduce(start, has_other_size);
  EXPECT_THAT(end.steps.earlier, ElementsAre(Step{.call = 41, .sizes = {{1, 2}}}));
  EXPECT_EQ(end.input_elements(), 1);
}

TEST_F(StepsTest, ACountOfCallsIsFoundByBisection) {
  const auto from_call_38 = [](const Graph& graph) {
    return !graph.steps.earlier.empty() && graph.steps.earlier[0].times >= 37;
  };
  const Graph end = reduce(after({{.call = 1, .times = 59}}), from_call_38, {"steps"});
  EXPECT_EQ(end.steps.earlier.at(0).times, 37);
  EXPECT_LT(checks, 30);
}

TEST_F(StepsTest, AnotherOutputIsFedBackWhenTheOldOneGoes) {
  Graph start = after({{.call = 1}});
  start.steps.fed[start.inputs()[0]] = start.outputs[0];
  const Graph end = reduce(start, [](auto& graph) {
    return !graph.steps.fed.empty() && !graph.steps.earlier.empty() && find_call(graph, "tanh");
  });
  EXPECT_EQ(end.op_count(), 1);
  EXPECT_THAT(text(end), HasSubstr("x = function(x)"));
}

TEST_F(StepsTest, StepsAreStored) {
  Graph start = after({{.call = 3, .times = 2, .sizes = {{12, 5}}, .is_kept = true}});
  start.steps.changed = start.steps.lasting;
  EXPECT_EQ(parse_graph(to_text(start)).steps, start.steps);
}

}  // namespace
}  // namespace torch_reduce::testing
