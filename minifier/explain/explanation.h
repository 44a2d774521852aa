#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "oracles/oracle.h"

namespace torch_reduce {

/// A failing graph with one thing changed.
struct Variation {
  std::string change;
  std::optional<Graph> graph;
  std::optional<Target> target;  ///< Where that is what changed.
};

/// One check of a variation.
struct Trial {
  enum class Result : uint8_t { fails, passes, other_fault, invalid };
  std::string change;
  Result result = Result::invalid;
  double difference = 0;                       ///< The largest between the two sides.
  std::optional<int64_t> size;                 ///< Where a size was varied.
  std::shared_ptr<const Variation> variation;  ///< Of a graph, if it was valid.
  std::string reproducer;                      ///< Of source, with the same change.
};

/// How well a condition tells this fault from others, the best first.
enum class Rank : uint8_t {
  steps,
  limit,     ///< A result leaves the range of a narrower type.
  argument,  ///< A flag, an axis, or a number that is not at its default.
  layout,
  value,
  size_rule,
  setting,  ///< A dtype or an option.
  several,  ///< Some of the alternatives fail too.
  number,   ///< Any other argument.
  none,     ///< It has no short form.
};

/// A statement about one factor, and the checks that it rests on.
struct Condition {
  std::string factor;
  std::string subject;  ///< What was varied, such as "x.size(-1)".
  std::string text;
  bool matters = false;
  std::vector<Trial> trials;
  std::string when;  ///< The trigger in a few words, for a title; empty if it has no short form.
  Rank rank = Rank::none;
  std::optional<size_t> call;  ///< The one whose argument it is about.
};

/// The parts of the compiler, from the top.
enum class Layer : uint8_t {
  dynamo,
  aot_autograd,
  decomposition,
  partitioner,
  inductor,  ///< No more is known.
  pass,
  lowering,
  scheduler,
  codegen,
  cuda_graphs,
  cxx_compiler,
  triton,
  llvm,
  ptxas,
};

constexpr const char* kKernelScript = "kernel_repro.py";
constexpr const char* kKernelData = "kernel_data.pt";
constexpr const char* kRegressionTest = "test_repro.py";

struct Culprit {
  Layer layer = Layer::inductor;
  std::string decision;                ///< Empty if it is not known.
  std::string subsystem, application;  ///< As the bisection has found them.

  std::string kernel;  ///< The first that turns right inputs into a wrong buffer.
  /// Kernels before it that may share the blame, since their buffers have no eager value.
  std::vector<std::string> unchecked;
  std::string buffer;
  std::vector<std::string> ops;
  std::vector<size_t> calls;  ///< Of the graph.
  std::string code;
  std::string script;         ///< It launches the kernel alone, and has been seen to fail.
  std::string right_with;     ///< A statement that turns the decision the other way.
  std::string diff;           ///< From the wrong kernels to the nearest right ones.
  std::vector<Trial> builds;  ///< Of the kernel, in other ways.
  std::string sanitizer_says;
  double seconds = 0;  ///< That the search below the stage took.
};

struct Explanation {
  std::vector<Condition> conditions;  ///< In the order of their ranks.
  std::optional<Culprit> culprit;
  std::vector<std::string> constructs;  ///< What a reduced source still uses, for a title.
  std::vector<Trial> stages;            ///< Each backend on the way to Inductor.
  std::string first_failing_stage;
  std::string subsystem;    ///< The part of that stage without which the fault is gone.
  std::string application;  ///< Its first pass, decomposition or lowering that the fault needs.
  std::string project;      ///< Whose that stage is, if the backend says.
  std::string issues;       ///< Where they take reports.
};

/// Is told the stages and the culprit, as soon as those are known.
using OnCause = std::function<void(const Explanation&)>;

}  // namespace torch_reduce
