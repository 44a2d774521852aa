#pragma once

// What the engine asks of a form of test case: a type, a size and passes.

#include <concepts>
#include <optional>
#include <set>
#include <vector>

#include "minifier/search/checker.h"

namespace torch_reduce::search {

/// A test case, and how it shows the fault.
template <typename TestCase>
struct Failing {
  TestCase test_case;
  Symptom symptom;
};

/// What a pass sees. It outlives the edits that the pass lists.
template <typename TestCase, typename Tools>
struct PassContext {
  const TestCase& test_case;  ///< As the form validated it.
  const Symptom& symptom;     ///< Where the test case goes wrong; a hint, to be verified.
  Tools tools;                ///< What an edit may use to build its result.
  /// The labels of this pass's edits that have lost the fault so far.
  const std::set<std::string>& refused;
  std::string_view pass;          ///< Its own name, for passes that share one function.
  std::set<std::string> upheld;   ///< The labels of its probes that have kept the fault.
  std::set<std::string> invalid;  ///< Those of the refused that never met the compiler.
};

template <typename TestCase>
struct Edit {
  /// Names the change so that it is known again after other edits.
  std::string label;
  /// The result may be invalid or no smaller: the engine sees to both.
  std::function<std::optional<TestCase>()> apply;
  /// It only asks, so it may be larger and is never taken. The pass then lists its edits again.
  bool is_probe = false;
  /// The compiler has had its result, and the fault is gone. Never for mere speculation.
  std::function<void()> on_lost;
};

template <typename TestCase, typename Tools>
struct Pass {
  std::string_view name;
  /// The most promising first.
  std::vector<Edit<TestCase>> (*list_edits)(const PassContext<TestCase, Tools>&);
  /// It changes what the rest of the test case computes on, not which parts remain.
  bool changes_tensors = false;
  /// It takes data away in small steps, each of which makes a race a little rarer.
  bool thins_races = false;
  /// Its edits move the fault to where it shows as this kind, which the search then follows.
  std::optional<Kind> turns_fault_into;
};

/// The engine calls these from one thread.
template <typename F>
concept Form = requires(F form, typename F::TestCase test_case, const Symptom& symptom) {
  { form.tools() } -> std::convertible_to<typename F::Tools>;
  /// An edit is tried only if it lowers this, so a search ends.
  { form.size_of(test_case) } -> std::totally_ordered;
  /// A candidate, given the best so far: tidied, or nothing if it is not worth a check.
  { form.validated(test_case, test_case) } -> std::same_as<std::optional<typename F::TestCase>>;
  /// The check that looks for that symptom.
  { form.check_of(test_case, symptom) } -> std::same_as<Check>;
  /// Whether its check is ended when no longer needed. A short one leaves a warm worker.
  { form.is_slow_to_check(test_case) } -> std::same_as<bool>;
  /// Whether making and checking a needless edit of it hardly holds up the others.
  { form.has_cheap_checks({test_case, symptom}) } -> std::same_as<bool>;
};

}  // namespace torch_reduce::search
