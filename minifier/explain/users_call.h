#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "minifier/pass.h"
#include "support/json_fields.h"

namespace torch_reduce {

/// What a tensor holds.
struct Range {
  double least = 0;  ///< Of the finite elements.
  double most = 0;
  bool has_zero = false, has_nan = false, has_infinity = false;

  [[nodiscard]] double peak() const { return std::max(-least, most); }
};

/// Nothing for a tensor that is large or not real, or if the graph does not run.
std::optional<Range> range_of(const Graph& graph, Probe probe, Toolkit tools);

/// A tensor as the user's program had it.
struct UsersTensor {
  TensorType type;
  Sizes sizes;  ///< Without the dims that the reduction has dropped.
  std::optional<Range> range;
  bool is_shared_input = false;  ///< Several inputs of the call have its memory.
};

/// One op of the failing call.
struct UsersOp {
  std::string key;  ///< In the graph that it was taken from.
  List arguments;
  std::optional<ValueId> result;
  std::map<ValueId, UsersTensor> tensors;
};

/// What the ops that are left were given in the user's failing call. A rule that is fitted to a
/// reproducer is stated only if this meets it too. Whatever is not known meets no rule.
class UsersCall {
 public:
  UsersCall() = default;
  /// The graph has the user's own tensors.
  explicit UsersCall(const Graph& graph);

  /// After each step of a reduction.
  void follow(const Graph& before, const Graph& after, bool has_users_tensors);
  /// Learns what the tensors held, from the graph that this was made of.
  void measure(const Graph& graph, Toolkit tools);

  // These take a graph that was followed, and its parts.

  /// One for each op that reads it; none if any is unknown.
  [[nodiscard]] std::vector<UsersTensor> tensors_for(const Graph& graph, ValueId input) const;
  [[nodiscard]] Sizes sizes_for(const Graph& graph, ValueId input, size_t dim) const;
  [[nodiscard]] const UsersTensor* operand_of(const Call& call, ValueId operand) const;
  [[nodiscard]] const UsersTensor* result_of(const Call& call) const;
  [[nodiscard]] const Argument* argument_of(const Call& call, size_t index) const;
  /// Whether they set an option of that name, which the reduction may have dropped.
  [[nodiscard]] bool has_setting(const std::string& name) const;

  friend void to_json(nlohmann::json& out, const UsersCall& value);
  friend void from_json(const nlohmann::json& in, UsersCall& value);

 private:
  std::map<std::string, UsersOp> ops_;
  std::vector<std::string> settings_;
};

}  // namespace torch_reduce
