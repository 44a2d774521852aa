#include "minifier/passes/passes.h"
#include "graph/python/printer.h"
#include "minifier/editing/selection.h"
#include "tests/unit/fixture.h"

namespace torch_reduce::testing {
namespace {

using Passes = GraphTest;

Fault when_operand(std::string op, std::function<bool(const TensorType&)> holds) {
  return [op = std::move(op), holds = std::move(holds)](const Graph& graph) {
    const TensorType* type = operand_of(graph, op);
    return type != nullptr && holds(*type);
  };
}

TEST_F(Passes, WindowKeepsTheOpsAroundTheFault) {
  const auto before = graph("return x.sin().cos().exp().tanh().abs().neg()", {"f32[2]"});
  EXPECT_EQ(text(reduce(before, has_ops({"exp"}), {"window"})), "return exp(x)");
}

TEST_F(Passes, DistinctCallsKeepsOneOfEachRepeatedLayer) {
  const auto before = graph("for _ in range(50):\n  x = x.sin().tanh()\nreturn x", {"f32[2]"});
  EXPECT_LE(reduce(before, has_ops({"tanh"}), {"distinct calls"}).op_count(), 4);
}

TEST_F(Passes, DistinctCallsBeginsWithOneOfEachOpWhereNoLayersAreAlike) {
  const auto before =
      graph("for _ in range(20):\n  x = torch.cat([x, y]).tanh()\nreturn x", {"f32[2]", "f32[1]"});
  const Symptom symptom{.difference = Difference{}};
  const std::set<std::string> refused;
  const PassContext context{before, symptom, tools, refused};
  const Edits edits = all_passes()[0].list_edits(context);
  EXPECT_EQ(edits.at(0).apply().value().op_count(), 2);
  EXPECT_EQ(edits.at(1).apply().value().op_count(), 40);
}

TEST_F(Passes, DistinctCallsKeepsAPathAcrossRepeatedLayers) {
  const auto before = graph("x = x.exp()\nfor _ in range(50):\n  x = (x @ y).sin()\nreturn x.cos()",
                            {"f32[2,3]", "f32[3,3]"});
  const auto cos_after_exp = [](const Graph& candidate) {
    const Call* cos = find_call(candidate, "cos");
    if (cos == nullptr) return false;
    const auto path = calls_leading_to(candidate, {size_t(cos - candidate.calls.data())});
    return std::ranges::any_of(
        path, [&](size_t i) { return candidate.calls[i].op->base_name() == "exp"; });
  };
  EXPECT_LE(reduce(before, cos_after_exp, {"distinct calls"}).op_count(), 5);
}

TEST_F(Passes, OutputsDropsWhatIsNotWrong) {
  const auto before = graph("return x.sin(), y.cos()", {"f32[2]", "f32[2]"});
  EXPECT_EQ(text(reduce(before, has_ops({"cos"}), {"outputs"})), "return cos(y)");
}

TEST_F(Passes, CutGivesAnIntermediateItsRecordedValue) {
  const auto before = graph("return x.sin().cos()", {"f32[4]"});
  const auto after = reduce(before, has_ops({"cos"}), {"cut"});
  EXPECT_EQ(after.op_count(), 1);
  EXPECT_EQ(results_of(after), results_of(before));
}

TEST_F(Passes, BypassReconnectsAcrossAChangeOfShape) {
  const auto before = graph("return (x.sin() @ y).sum(0).cos()", {"f32[2,3]", "f32[3,5]"});
  EXPECT_EQ(text(reduce(before, has_ops({"sin", "cos"}), {"bypass"})),
            "sin = sin(x); return cos(sin)");
}

TEST_F(Passes, MergeJoinsIdenticalCalls) {
  const auto before = graph("return x.sin() + y.sin()", {"f32[2]", "f32[2]"});
  EXPECT_EQ(reduce(before, has_ops({"sin", "add"}), {"merge"}).op_count(), 2);
}

TEST_F(Passes, ListsShortensCat) {
  const auto before = graph("return torch.cat([x, y, z])", {"f32[1]", "f32[2]", "f32[3]"});
  EXPECT_EQ(reduce(before, has_ops({"cat"}), {"lists"}).inputs().size(), 1);
}

TEST_F(Passes, ShapesFindsTheLeastSizeWhereFailureIsNotMonotonic) {
  const auto fault = when_operand("tanh", [](const TensorType& type) {
    return type.sizes.back() > 16 && type.sizes.back() % 4 != 0;
  });
  const auto after = reduce(graph("return x.tanh()", {"f32[3,8,1026]"}), fault, {"shapes"});
  EXPECT_THAT(after.bases[0].sizes, ElementsAre(1, 1, 17));
}

TEST_F(Passes, ShapesFindsAThresholdInFewChecks) {
  for (const int64_t least : {40, 130, 8193}) {
    const auto fault = when_operand("tanh", [&](auto& type) { return type.elements() >= least; });
    const auto after = reduce(graph("return x.tanh()", {"f32[100000]"}), fault, {"shapes"});
    EXPECT_EQ(after.input_elements(), least);
    EXPECT_LE(checks, 36) << least;
  }
}

TEST_F(Passes, ShapesKeepsTheRemainderWhileItBisects) {
  const auto fault = when_operand("tanh", [](const TensorType& type) {
    return type.elements() > 256 && type.elements() % 16 == 5;
  });
  EXPECT_EQ(reduce(graph("return x.tanh()", {"f32[65541]"}), fault, {"shapes"}).input_elements(),
            261);
}

TEST_F(Passes, ShapesLearnsNoThresholdFromSizesThatAreInvalid) {
  const auto before = graph("return x.tanh()", {"f32[4095]"});
  const Symptom symptom;
  std::set<std::string> refused;
  PassContext context{before, symptom, tools, refused};
  for (const Edit& edit : passes::shapes(context)) refused.insert(edit.label);
  const auto tries_17 = [&] {
    return std::ranges::any_of(passes::shapes(context), [](const Edit& edit) {
      const auto after = edit.apply();
      return after && after->bases[0].sizes == Sizes{17};
    });
  };
  EXPECT_FALSE(tries_17());
  context.invalid = refused;
  EXPECT_TRUE(tries_17());
}

TEST_F(Passes, LargeValuesComeFromASeed) {
  const auto before = graph("return x.sin().cos()", {"f32[1000000]"});
  EXPECT_EQ(reduce(before, has_ops({"cos"}), {"cut"}).bases[0].fill.kind, Fill::Kind::stored);
  const auto after = reduce(before, has_ops({"cos"}), {"cut", "large values"});
  EXPECT_EQ(after.bases[0].fill.kind, Fill::Kind::randn);
}

TEST_F(Passes, DistinctCallsExposesTheResultsOfASmallGraph) {
  const auto before = graph("return x.sin().cos().exp().tanh().abs().neg()", {"f32[2]"});
  const Symptom symptom{.difference = Difference{}};
  const std::set<std::string> refused;
  const PassContext context{before, symptom, tools, refused};
  EXPECT_EQ(all_passes()[0].list_edits(context).at(0).apply().value().outputs.size(), 5);
}

TEST_F(Passes, ShapesMovesCoupledSizesAndRepairsViews) {
  const auto before =
      graph("return (x @ y).view(4, 6, 2, 5).softmax(-1)", {"f32[4,6,7]", "f32[7,10]"});
  EXPECT_EQ(reduce(before, has_ops({"matmul", "view", "softmax"}), {"shapes"}).input_elements(), 2);
}

TEST_F(Passes, ShapesShrinksGroupedConvolutions) {
  const auto before =
      graph("return torch.conv2d(x, y, None, 1, 1, 1, 4)", {"f32[2,8,9,9]", "f32[12,2,3,3]"});
  EXPECT_LE(reduce(before, has_ops({"conv2d"})).input_elements(), 2);
}

TEST_F(Passes, ShapesKeepsTheOperandsOfAKernelThatDoesNotCheckThemAlike) {
  const auto before = graph(
      "return torch.ops.aten.native_batch_norm_backward(x, y, z, None, None, z, z, True, 0.1, "
      "[True, True, True])[0]",
      {"f32[4,6,8]", "f32[4,6,8]", "f32[6]"});
  const auto fault = when_operand("native_batch_norm_backward", [](auto& type) {
    return type.sizes[1] >= 3 && type.sizes[2] >= 5;
  });
  const auto after = reduce(before, fault, {"shapes"});
  EXPECT_THAT(after.bases[0].sizes, ElementsAre(1, 3, 5));
  EXPECT_THAT(after.bases[1].sizes, ElementsAre(1, 3, 5));
  EXPECT_THAT(after.bases[2].sizes, ElementsAre(3));
}

TEST_F(Passes, ShapesKeepsIndicesInRange) {
  const auto before = graph("return torch.embedding(x, y)", {"f32[500,8]", "i64[4,6]<500"});
  EXPECT_EQ(reduce(before, has_ops({"embedding"}), {"shapes"}).input_elements(), 2);
}

TEST_F(Passes, DimensionsGoWithTheirAxes) {
  const auto fault = when_operand("cumsum", [](auto& type) { return type.elements() > 2; });
  const auto after = reduce(graph("return x.cumsum(2)", {"f32[1,1,3]"}), fault, {"dimensions"});
  EXPECT_THAT(after.bases[0].sizes, ElementsAre(3));
}

TEST_F(Passes, LayoutsGoUnlessTheFaultNeedsThem) {
  const auto before = graph("return x.t().exp()", {"f32[6,7]"});
  EXPECT_EQ(reduce(before, has_ops({"exp"})).first_op(), 0);
  const auto strided = when_operand("exp", [](const TensorType& type) {
    return type.sizes.size() == 2 && type.sizes[0] > 1 && type.sizes[1] > 1 && type.strides[1] != 1;
  });
  const auto after = reduce(before, strided);
  EXPECT_EQ(after.op_count(), 1);
  EXPECT_EQ(after.input_elements(), 4);
  EXPECT_THAT(inputs(after), HasSubstr(".t()"));
}

TEST_F(Passes, EffectsTurnsAWriteIntoAValue) {
  const auto fault = [](const Graph& candidate) { return candidate.op_count() == 1; };
  EXPECT_EQ(text(reduce(graph("return x.sin_()", {"f32[2]"}), fault, {"effects"})),
            "return sin(x)");
}

TEST_F(Passes, DtypesMoveToFloat32UnlessTheyMatter) {
  const auto before = graph("return x.exp()", {"f16[2]"});
  EXPECT_EQ(reduce(before, has_ops({"exp"}), {"dtypes"}).bases[0].dtype, "float32");
  const auto half = when_operand("exp", [](auto& type) { return type.dtype == "float16"; });
  EXPECT_EQ(reduce(before, half, {"dtypes"}).bases[0].dtype, "float16");
}

TEST_F(Passes, ArgumentsMoveToTheirDefaults) {
  const auto before = graph("return torch.add(x, y, alpha=3)", {"f32[2]", "f32[2]"});
  EXPECT_EQ(text(reduce(before, has_ops({"add"}), {"arguments"})), "return x + y");
}

TEST_F(Passes, ValuesBecomeOnesWhereTheyDoNotMatter) {
  const auto before = graph("return x.exp()", {"f32[40,40]"});
  ASSERT_TRUE(needs_data_file(before.bases[0]));
  EXPECT_EQ(inputs(reduce(before, has_ops({"exp"}), {"values"})), "x = ones(40, 40)");
}

TEST_F(Passes, SpellingStaysExactWhereTheFaultNeedsIt) {
  const auto before = graph("return x.exp()", {"f32[2]"});
  EXPECT_TRUE(reduce(before, has_ops({"exp"}), {"spelling"}).calls[0].readable);
  const auto exact = [](const Graph& candidate) { return !candidate.calls[0].readable; };
  EXPECT_THAT(to_python(reduce(before, exact, {"spelling"}), store).function,
              HasSubstr("torch.ops.aten.exp.default(x)"));
}

TEST_F(Passes, AViewWithoutAFunctionIsSpelledAsAProperty) {
  const Graph before = graph("return x.mT", {"f32[2,3]"});
  EXPECT_THAT(to_python(reduce(before, has_ops({"mT"}), {"spelling"}), store).function,
              HasSubstr("x.mT"));
}

}  // namespace
}  // namespace torch_reduce::testing
