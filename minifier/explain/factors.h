#pragma once

#include <vector>

#include "minifier/explain/experiment.h"

namespace torch_reduce {

// Each leaves out the conditions that the user's own call does not meet.

/// A condition for each size of the inputs.
std::vector<Condition> explain_sizes(const Graph& graph, Experiment& experiment);
/// The result, if any, that must exceed the range of a narrower type.
std::vector<Condition> explain_limits(const Graph& graph, Experiment& experiment);
/// The layout, dtype and values of the inputs.
std::vector<Condition> explain_tensors(const Graph& graph, Experiment& experiment);
/// The ops' own arguments.
std::vector<Condition> explain_arguments(const Graph& reduced, Experiment& experiment);
/// The earlier calls, and what the graph does between calls.
std::vector<Condition> explain_steps(const Graph& graph, Experiment& experiment);
/// Compile options, other backends, and the other device if one is named.
std::vector<Condition> explain_compilation(const Graph& graph, const std::string& other_device,
                                           Experiment& experiment);
/// Fills in the stages, and the part of the compiler that PyTorch's bisector finds.
void explain_stage(const Graph& graph, Experiment& experiment, Explanation& explanation);

constexpr const char* kDefault = "the default";

/// One factor's alternatives.
struct Question {
  std::string factor;
  std::string subject;
  std::string present;  ///< How it is now, to follow "fails with"; empty at the default.
  std::vector<Variation> variations;
  /// For a title, with {} for the values that fail. Empty if `present` is too usual to be news.
  std::string when = subject + " is {}";
  std::string unless;  ///< The same for the value that passes, where all others fail.
  std::optional<size_t> call;
  Rank rank = Rank::setting;
  /// How the user's call has it, spelled as `present` or as a variation. Empty if not known.
  std::vector<std::string> users = {present};
};

/// Nothing if no trial passed or showed the fault, or if the user's call breaks the condition.
std::optional<Condition> condition_from(const Question& question, const std::vector<Trial>& trials);

/// Checks all the questions side by side. One whose variations cannot run gives no condition.
std::vector<Condition> answer(const std::vector<Question>& questions, Experiment& experiment);

/// The variation that compiles the graph with another `torch.compile` backend.
Variation with_backend(const Graph& graph, const std::string& backend, Target target);

/// The inputs to vary: in a large graph, only the model's own arguments.
std::vector<ValueId> inputs_to_vary(const Graph& graph);

}  // namespace torch_reduce
