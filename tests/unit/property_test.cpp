#include <nlohmann/json.hpp>
#include <random>

#include "graph/dead_code.h"
#include "graph/input_spec.h"
#include "graph/serialise.h"
#include "minifier/size_order.h"
#include "tests/fuzz/parsers.h"
#include "tests/unit/fixture.h"

namespace torch_reduce::testing {
namespace {

class RandomGraphs : public GraphTest, public ::testing::WithParamInterface<int> {
 protected:
  /// Each step keeps x at 4x6.
  Graph random_graph() {
    static const std::vector<std::string> steps = {
        "x.sin()",
        "x + y",
        "x * y[0]",
        "x @ z",
        "x.softmax(1)",
        "x.view(2, 2, 6).flip(1).reshape(4, 6)",
        "torch.cat([x[:, :2], y[:, 2:]], 1)",
        "x.clone().add_(y)",
        "x.half().float()",
        "x - x.mean(0, keepdim=True)",
        "torch.layer_norm(x, [6])",
        "x.gather(1, y.argsort(1))",
        "torch.where(x > 0, x, y)",
        "x.t().cumsum(0).t().contiguous()",
    };
    std::string body;
    for (int i = 0; i < 6; ++i) body += "x = " + steps[random() % steps.size()] + "\n";
    return graph(body + "return x", {"f32[4,6]", "f32[4,6]", "f32[6,6]"});
  }

  std::mt19937 random{static_cast<unsigned>(GetParam())};
};

TEST_P(RandomGraphs, EveryCandidateIsValidSmallerAndSurvivesSaving) {
  const auto start = random_graph();
  const auto kept = start.calls[random() % start.calls.size()].op->base_name();
  auto best = size_of(start, store);
  int candidates = 0;
  FakeOracle oracle([&](const Graph& candidate) {
    ++candidates;
    // Edits leave stale types and dead code, and an oracle must see neither.
    EXPECT_EQ(nlohmann::json(evaluator->evaluate(candidate, {}).types),
              nlohmann::json(candidate.types))
        << text(candidate);
    Graph pruned = candidate;
    remove_dead_code(pruned);
    EXPECT_EQ(pruned.calls.size(), candidate.calls.size()) << text(candidate);
    EXPECT_LT(size_of(candidate, store), best) << text(candidate);
    const auto stored = parse_graph(nlohmann::json(candidate).dump());
    EXPECT_EQ(results_of(through_torchscript(stored)), results_of(candidate)) << text(candidate);
    return find_call(candidate, kept) != nullptr && random() % 3 != 0;
  });
  GraphChecker checker(oracle, store, 1, {});
  const GraphEngine::Events events{.on_smaller = [&](const Failing& failing, const Pass&) {
    best = size_of(failing.test_case, store);
  }};
  GraphEngine(checker, tools, {}, events).reduce({start, {}});
  EXPECT_GT(candidates, 0);
}

TEST_P(RandomGraphs, MutatedTextIsParsedOrRefused) {
  std::vector<std::string> seeds = {nlohmann::json(random_graph()).dump()};
  for (const auto& file : fs::directory_iterator(FUZZ_SEEDS)) seeds.push_back(read_file(file));
  for (int round = 0; round < 100; ++round) {
    auto bytes = seeds[round % seeds.size()];
    const std::string_view alphabet = "0123456789-[],<\"{}e";
    bytes[random() % bytes.size()] = alphabet[random() % alphabet.size()];
    if (random() % 8 == 0) bytes.resize(random() % bytes.size());
    EXPECT_NO_THROW(
        LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()))
        << bytes;
  }
}

INSTANTIATE_TEST_SUITE_P(Seeded, RandomGraphs, ::testing::Range(0, 20));

TEST(InputSpecs, TakeShortAndLongDtypesAndSpaces) {
  EXPECT_THAT(parse_input_spec("f32[1,3]").sizes, ElementsAre(1, 3));
  EXPECT_EQ(parse_input_spec(" bfloat16[ 2, 3 ] ").dtype, "bfloat16");
  EXPECT_TRUE(parse_input_spec("f64[]").sizes.empty());
  EXPECT_EQ(parse_input_spec("i64[4]<100").fill.high, 100);
}

TEST(InputSpecs, NameWhatIsWrong) {
  for (const auto* spec : {"", "f33[1]", "f32[-1]", "f32[1", "f32[99999999,99999999,99999999]"}) {
    EXPECT_THAT(error_of([&] { parse_input_spec(spec); }),
                HasSubstr(std::string("'") + spec + "'"));
  }
}

}  // namespace
}  // namespace torch_reduce::testing
