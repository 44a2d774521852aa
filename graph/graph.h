#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "graph/argument.h"
#include "graph/steps.h"

namespace torch_reduce {

struct Parameter {
  std::string name;
  bool keyword_only = false;
  bool written = false;   ///< The op changes this tensor in place.
  bool optional = false;  ///< It takes None.
  std::optional<Argument> default_value;
};

/// An operator as its schema describes it, or a kept call. No dispatcher need know it.
struct Op {
  std::string name;      ///< "aten::add".
  std::string overload;  ///< "Tensor"; empty for the default one.
  std::vector<Parameter> parameters;
  bool random = false;
  /// Of a kept call: Python with a field `{name}` for each parameter that it shows, and `{*}` for
  /// the keyword-only ones that are not at their defaults.
  std::string spelling;

  [[nodiscard]] bool is_kept() const { return !spelling.empty(); }
  /// "add".
  [[nodiscard]] std::string base_name() const { return name.substr(name.rfind(':') + 1); }
  [[nodiscard]] bool is_aten() const { return name.starts_with("aten::"); }
};

struct Context {
  bool grad_enabled = true;
  std::string autocast;  ///< The dtype; empty when autocast is off.
  bool operator==(const Context&) const = default;
};

/// Where the user's model makes a call.
struct Origin {
  std::string module;
  std::string file;
  int line = 0;
};

struct Body;

struct Call {
  std::shared_ptr<const Op> op;
  List arguments;  ///< One for each parameter.
  List results;    ///< One for each return: a value, a list of values, or None.
  Context context;
  Origin origin;
  /// A view op: it runs before the function under test, to give an input its layout.
  bool makes_input = false;
  /// Printed as `a + b`, not as `torch.ops.aten.add.Tensor(a, b)`.
  bool readable = false;
  std::vector<Body> bodies;  ///< Of a kept call.

  [[nodiscard]] std::vector<ValueId> operands() const { return values_in(arguments); }
  [[nodiscard]] std::vector<ValueId> defined() const { return values_in(results); }
  /// The operands that it changes in place.
  [[nodiscard]] std::vector<ValueId> written() const;
  [[nodiscard]] bool allocates_without_writing() const;
  /// The argument for the parameter of that name, or null.
  [[nodiscard]] const Argument* argument(std::string_view name) const;
};

/// Where a base tensor's elements come from. Random fills draw on the CPU, in the order of the
/// bases, after seeding with the graph's seed.
struct Fill {
  enum class Kind : uint8_t { constant, arange, randn, randint, stored };
  Kind kind = Kind::constant;
  double low = 0;    ///< The constant, or randint's least value.
  double high = 0;   ///< One above randint's greatest value.
  std::string file;  ///< In the store.
  bool operator==(const Fill&) const = default;
};

enum class Role : uint8_t { argument, weight, intermediate };

/// A contiguous tensor that the function gets, itself or through view ops.
struct Base {
  ValueId id = 0;
  std::string dtype;
  std::string device;
  Sizes sizes;
  Fill fill;
  Role role = Role::argument;
  std::string name;  ///< What the user's model calls it.
};

struct TensorType {
  std::string dtype;
  std::string device;
  Sizes sizes;
  Sizes strides;
  int64_t offset = 0;
  int storage = 0;  ///< Equal for values that share memory.
  int64_t storage_elements = 0;
  bool requires_grad = false;

  [[nodiscard]] int64_t elements() const { return element_count(sizes); }
};

/// Something that the user told the compiler, and that the fault may not need.
struct Setting {
  enum class Scope : uint8_t {
    argument,   ///< A keyword of the compile call.
    option,     ///< An entry of its `options`.
    statement,  ///< Python that runs first, such as a config change.
    /// The same for what a variable of the environment set. Workers inherit it, so it must stay.
    environment,
    marks,  ///< The dims that were symbolic, as JSON pairs of a value and its dims.
  };
  Scope scope = Scope::argument;
  std::string name;
  std::string python;  ///< The value, or the statement.
  bool operator==(const Setting&) const = default;
};

/// Python text that kept calls need: an import, a class, a kernel.
struct Definition {
  std::string name;  ///< The one that it binds.
  std::string python;
};

using Types = std::map<ValueId, TensorType>;

/// A function as the list of calls that the model made, its inputs, and how it is called. Tensor
/// data stays in the store, so a copy is cheap.
struct Graph {
  std::vector<Base> bases;
  std::vector<Call> calls;  ///< View steps first.
  std::vector<ValueId> outputs;
  std::set<ValueId> differentiable;  ///< The inputs that require grad.
  std::vector<Setting> settings;
  int64_t seed = 0;
  Types types;                          ///< From the last evaluation; an edit leaves them stale.
  std::vector<Definition> definitions;  ///< Each after those that it uses.
  Steps steps;

  /// The function's parameters: the bases and view ops that its calls or outputs use.
  [[nodiscard]] std::vector<ValueId> inputs() const;
  /// The index of the first call that is no view op.
  [[nodiscard]] size_t first_op() const;
  [[nodiscard]] int64_t op_count() const { return std::ssize(calls) - int64_t(first_op()); }
  [[nodiscard]] int64_t input_elements() const;
  [[nodiscard]] ValueId unused_id() const;
  /// The base that an input is, or is a view of.
  [[nodiscard]] const Base& base_of(ValueId input) const;
  /// For each value that a call defines, that call's index.
  [[nodiscard]] std::map<ValueId, size_t> producers() const;
  [[nodiscard]] bool is_random() const;
  [[nodiscard]] bool has_kept_calls() const;
  [[nodiscard]] const TensorType& type(ValueId value) const { return types.at(value); }
};

/// A function that a kept call is given. Its values are numbered on their own.
struct Body {
  /// The call's argument for this parameter lists the tensors that the body reads from outside.
  /// Where that argument is None, the call does without the body.
  std::string parameter;
  /// Empty for the call's plain equivalent, which is never printed: ATen calls to put in its place.
  std::string name;
  std::string signature;  ///< "carry, x".
  std::string returns;    ///< With a field `{N}` for each output.
  /// Makes the call's argument from the function, with the call's fields; empty if it is that.
  std::string wrapper;
  std::vector<ValueId> reads;  ///< For each of those tensors, its base here.
  Graph graph;                 ///< Its other bases are named as the signature binds them.

  [[nodiscard]] bool is_plain_equivalent() const { return name.empty(); }
};

/// The same graph with every tensor and device argument on `device`.
Graph moved_to(Graph graph, const std::string& device);
/// "cuda" for "cuda:0".
std::string device_type(const std::string& device);

}  // namespace torch_reduce
