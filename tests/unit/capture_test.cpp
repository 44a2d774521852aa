#include <nlohmann/json.hpp>

#include "graph/serialise.h"
#include "graph/views.h"
#include "oracles/candidate_text.h"
#include "tests/unit/fixture.h"

namespace torch_reduce::testing {
namespace {

using Capturing = GraphTest;

TEST_F(Capturing, ResolvesBranchesAndLoops) {
  const auto captured =
      graph("for i in range(3):\n  if i == 1:\n    x = x.sin()\n  else:\n    x = x.cos()\nreturn x",
            {"f32[2]"});
  EXPECT_EQ(text(captured), "cos = cos(x); sin = sin(cos); return cos(sin)");
}

TEST_F(Capturing, UndoesScalarOverloads) {
  const auto captured = graph("return x / 3.0", {"f32[2]"});
  EXPECT_EQ(find_call(captured, "div")->op->overload, "Tensor");
  EXPECT_EQ(text(captured), "return x / 3.0");
}

TEST_F(Capturing, KeepsWritesInPlaceAndSeveralResults) {
  const auto captured = graph("x.add_(1); a, b = x.max(0); return {'a': a, 'b': b}", {"f32[2,3]"});
  EXPECT_EQ(find_call(captured, "add_")->written().size(), 1);
  EXPECT_EQ(captured.outputs, find_call(captured, "max")->defined());
}

TEST_F(Capturing, KeepsSizesSymbolicOnRequest) {
  const std::string body = "return x.reshape(x.size(0) * 2, -1)";
  EXPECT_THAT(text(graph(body, {"f32[3,4]"})), HasSubstr("6, -1"));
  EXPECT_THAT(text(graph(body, {"f32[3,4]"}, true)), HasSubstr("x.size(0) * 2"));
}

TEST_F(Capturing, PassesOverWarningsAssertsAndText) {
  const auto captured = graph(
      "torch.ops.aten.warn('old', 2); assert x.dim() == 1, '{} dims'.format(x.dim()); "
      "n = len('%d' % x.size(0)); return x * n",
      {"f32[12]"});
  EXPECT_EQ(text(captured), "return x * 2");
}

TEST_F(Capturing, ComparesWhatTheModelTurnsIntoNumbers) {
  const auto listed = graph(
      "sizes: List[int] = torch.ones_like(x).long().tolist(); return x * sizes[1]", {"f32[2]"});
  EXPECT_THAT(text(listed), HasSubstr("mul = x * 1; return mul, to"));
  const auto steered = graph("if x.abs().sum().item() >= 0:\n  x = x.sin()\nreturn x", {"f32[2]"});
  EXPECT_THAT(text(steered), HasSubstr("return sin, sum"));
}

TEST_F(Capturing, KeepsTheElementsOfALiteralTensor) {
  const auto captured = graph("return x * 0 + torch.tensor([1.5, 2.5])", {"f32[2]"});
  EXPECT_EQ(results_of(captured).dump(), "[[1.5,2.5]]");
}

TEST_F(Capturing, FollowsAValueThroughItsData) {
  EXPECT_NE(find_call(graph("return x.sin().data + 1", {"f32[2]"}), "sin"), nullptr);
}

TEST_F(Capturing, FactoryCallsFollowAProgramToAnotherDevice) {
  const auto captured = graph("return torch.zeros_like(x) + torch.arange(2)", {"f32[2]"});
  EXPECT_THAT(text(moved_to(captured, "cuda")),
              HasSubstr("zeros_like(x); arange = arange(2, device=\"cuda\")"));
}

TEST_F(Capturing, AProgramWithoutInputsStaysOnItsDevice) {
  const auto start = moved_to(graph("return torch.arange(4) * 3", {"f32[2]"}), "meta");
  EXPECT_THAT(text(reduce(start, has_ops({"arange"}), {"arguments"})), HasSubstr("meta"));
}

TEST_F(Capturing, FactoryCallsFollowEachSideOfTwoDevices) {
  const auto text_of = [&](const char* body) {
    const CandidateText candidate(graph(body, {"f32[2]"}),
                                  {.backend = "none", .reference_device = "cuda"}, store);
    return candidate.text.function + candidate.make_inputs;
  };
  EXPECT_THAT(text_of("return x + torch.arange(2)"), HasSubstr("(2, device=x.device)"));
  const auto alone = text_of("return torch.arange(2).sin()");
  EXPECT_THAT(alone, HasSubstr("(2, device=like.device)"));
  EXPECT_THAT(alone, HasSubstr("like = torch.zeros(1).to(device)\n    return [like]"));
}

TEST_F(Capturing, FactoryCallsFollowAScriptToAnotherDevice) {
  EXPECT_THAT(devices_of_results("def forward(x):\n  return x + torch.arange(2), "
                                 "torch.ones([x.size(0)]), torch.tensor([1, 2])\n",
                                 {"f32[2]"}, "meta"),
              ElementsAre("meta", "meta", "meta"));
}

TEST_F(Capturing, NamesInputsThatDoNotFit) {
  EXPECT_THAT(error_of([&] { graph("return x @ y", {"f32[2,3]", "f32[2,3]"}); }),
              HasSubstr("the inputs do not fit the model"));
}

TEST_F(Capturing, RefusesSparseTensorsByName) {
  EXPECT_THAT(error_of([&] { graph("return x.to_sparse().sum()", {"f32[2]"}); }),
              HasSubstr("sparse"));
}

TEST_F(Capturing, SurvivesItsSerialisedForm) {
  const auto captured =
      graph("return torch.cat([x, x.t()], 1).to(dtype=5).clamp(float('-inf'), 0.1)", {"f32[2,2]"});
  const auto read = parse_graph(nlohmann::json(captured).dump());
  EXPECT_EQ(text(read), text(captured));
  EXPECT_EQ(results_of(read), results_of(captured));
}

TEST_F(Capturing, AFailingOpIsAFailureAndNoMore) {
  auto captured = graph("return x.sin() @ y", {"f32[2,3]", "f32[3,2]"});
  captured.bases[0].sizes = {3, 2};
  const auto failure = evaluator->evaluate(captured, {}).failure;
  ASSERT_TRUE(failure);
  EXPECT_EQ(failure->call, 1);
}

std::vector<std::string> steps_for(const TensorType& type) {
  std::vector<std::string> names;
  for (const auto& step : infer_layout(type).ops) names.push_back(step.op);
  return names;
}

TEST(Layouts, AreSpelledAsAPersonWould) {
  EXPECT_THAT(steps_for({.sizes = {3, 2}, .strides = {1, 3}, .storage_elements = 6}),
              ElementsAre("permute"));
  EXPECT_THAT(steps_for({.sizes = {4, 5}, .strides = {10, 1}, .offset = 5, .storage_elements = 40}),
              Not(Contains("as_strided")));
}

TEST(Layouts, OverlapNeedsAsStrided) {
  EXPECT_THAT(steps_for({.sizes = {3, 3}, .strides = {1, 1}, .storage_elements = 5}),
              Contains("as_strided"));
}

}  // namespace
}  // namespace torch_reduce::testing
