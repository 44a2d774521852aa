#include "oracles/scrub.h"
#include "tests/unit/fixture.h"

namespace torch_reduce::testing {
namespace {

using Symptoms = GraphTest;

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

Symptom raising(const std::string& type, const std::string& text,
                const std::string& place = "lower", bool is_check = false) {
  return Symptom::of({Raised::Stage::compile, type, place, text, scrub(text, {}), is_check});
}

TEST(SameFault, IgnoresWhatAReductionChangesInAMessage) {
  const Symptom first = raising("KeyError", "size 12 of 'buf3' does not fit [4, 3]");
  EXPECT_TRUE(same_fault(first, raising("KeyError", "size 1 of 'buf0' does not fit [1]")));
  EXPECT_FALSE(same_fault(first, raising("KeyError", "stride 1 of 'buf0' does not fit [1]")));
}

TEST(SameFault, AsksLessOfAnotherObserver) {
  using enum Precision;
  const Symptom error = raising("KeyError", "no buffer buf3");
  const Symptom check = raising("AssertionError", "not close", "line 9", true);
  const Symptom segfault = Symptom::of_crash("SIGSEGV", "");
  const Symptom value;
  struct Row {
    Symptom wanted, found;
    std::set<Precision> same;
  };
  const std::vector<Row> rows = {
      {error,
       raising("KeyError", "no buffer buf0"),
       {exact, as_graph, as_source, by_ending, coarse}},
      {error, raising("KeyError", "no buffer buf0", "moved"), {as_graph, by_ending, coarse}},
      {error, raising("KeyError", "no such op"), {as_graph, as_source, coarse}},
      {error, raising("TypeError", "no buffer buf3"), {}},
      {error, value, {}},
      {value, check, {by_ending}},
      {value, raising("AssertionError", "wrong strides"), {}},
      {value,
       raising("AcceleratorError", "an illegal memory access was encountered"),
       {by_ending, coarse}},
      {raising("AcceleratorError", "CUDA error: device-side assert triggered"),
       raising("RuntimeError", "Triton Error [CUDA]: device-side assert triggered"),
       {as_graph, as_source, by_ending, coarse}},
      {check, raising("AssertionError", "not close", "line 7", true), {as_graph, coarse}},
      {value, {.kind = Kind::mutation}, {as_graph, coarse}},
      {value, {.is_rounding = true}, {as_graph, as_source, coarse}},
      {{.kind = Kind::nondeterministic}, value, {as_graph, as_source, coarse}},
      {{Kind::metadata, "strides"}, {Kind::metadata, "dtype"}, {coarse}},
      {segfault, Symptom::of_crash("SIGABRT", ""), {as_graph, as_source, coarse}},
      {segfault, segfault, {exact, as_graph, as_source, by_ending, coarse}}};
  for (size_t i = 0; i < rows.size(); ++i) {
    for (const Precision precision : {exact, as_graph, as_source, by_ending, coarse}) {
      EXPECT_EQ(same_fault(rows[i].wanted, rows[i].found, precision),
                rows[i].same.contains(precision))
          << "row " << i << ", precision " << static_cast<int>(precision);
    }
  }
}

}  // namespace
}  // namespace torch_reduce::testing
