#pragma once

#include "minifier/explain/explanation.h"
#include "oracles/source_messages.h"

namespace torch_reduce {

/// How one form turns reproducers into tests, and runs them.
struct TestWriter {
  std::function<std::string(const question::AsTests&)> as_tests;
  /// `should_fail` is true for the failing case, and false for its neighbours.
  std::function<bool(const std::string& text, bool should_fail)> behaves;
  int jobs = 1;  ///< That many threads call the two.
};

/// The nearest passing variation for each of the leading triggers, and then the last stage that
/// passes.
std::vector<Trial> neighbours_in(const Explanation& explanation);

/// The text of test_repro.py, with each case that has behaved there as it should. Empty if the
/// failing one has not.
std::string regression_test(const std::string& failing,
                            const std::vector<question::TestCase>& neighbours,
                            const TestWriter& writer);

}  // namespace torch_reduce
