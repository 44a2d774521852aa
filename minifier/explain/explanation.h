#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace torch_reduce {

/// One check of a variation.
struct Trial {
  enum class Result : uint8_t { fails, passes, other_fault, invalid };
  std::string change;
  Result result = Result::invalid;
  double difference = 0;        ///< The largest between the two sides.
  std::optional<int64_t> size;  ///< Where a size was varied.
};

/// A statement about one factor, and the checks that it rests on.
struct Condition {
  std::string factor;
  std::string subject;  ///< What was varied, such as "x.size(-1)".
  std::string text;
  bool matters = false;
  std::vector<Trial> trials;
  std::string when;  ///< The trigger in a few words, for a title; empty if it has no short form.
  bool is_relation = false;    ///< It is about several sizes that must move together.
  std::optional<size_t> call;  ///< The one whose argument it is about.
};

struct Explanation {
  std::vector<Condition> conditions;
  std::vector<Trial> stages;  ///< Each backend on the way to Inductor.
  std::string first_failing_stage;
  std::string subsystem;    ///< The part of that stage without which the fault is gone.
  std::string application;  ///< Its first pass, decomposition or lowering that the fault needs.
  std::string project;      ///< Whose that stage is, if the backend says.
  std::string issues;       ///< Where they take reports.
};

}  // namespace torch_reduce
