#include "graph/serialise.h"

#include <fmt/format.h>

#include <cmath>

#include "graph/dtype.h"
#include "support/error.h"
#include "support/json.h"

namespace torch_reduce {

NLOHMANN_JSON_SERIALIZE_ENUM(Constant::Kind, {{Constant::Kind::dtype, "dtype"},
                                              {Constant::Kind::device, "device"},
                                              {Constant::Kind::layout, "layout"},
                                              {Constant::Kind::memory_format, "memory_format"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Fill::Kind, {{Fill::Kind::constant, "constant"},
                                          {Fill::Kind::arange, "arange"},
                                          {Fill::Kind::randn, "randn"},
                                          {Fill::Kind::randint, "randint"},
                                          {Fill::Kind::stored, "stored"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Role, {{Role::argument, "argument"},
                                    {Role::weight, "weight"},
                                    {Role::intermediate, "intermediate"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Setting::Scope, {{Setting::Scope::argument, "argument"},
                                              {Setting::Scope::option, "option"},
                                              {Setting::Scope::statement, "statement"},
                                              {Setting::Scope::environment, "environment"},
                                              {Setting::Scope::marks, "marks"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Context, grad_enabled, autocast)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Origin, module, file, line)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Fill, kind, low, high, file)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Base, id, dtype, device, sizes, fill, role, name)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Setting, scope, name, python)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Definition, name, python)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Body, parameter, name, signature, returns, wrapper, reads, graph)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Step, call, times, sizes, runs_backward, is_kept)
TORCH_REDUCE_FIELDS(Steps, last_call, earlier, lasting, changed, fed, made, accumulates)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Evaluation::Failure, call, message, is_out_of_memory)

namespace {

constexpr int kDeepestNesting = 128;

// JSON has no NaN or infinity.
Json write_real(double real) {
  return std::isfinite(real) ? Json(real) : Json{{"float", fmt::to_string(real)}};
}

double read_real(const Json& in) {
  return in.is_number() ? in.get<double>()
                        : std::strtod(in.at("float").get<std::string>().c_str(), nullptr);
}

struct ArgumentWriter {
  Json operator()(std::monostate /*none*/) const { return nullptr; }
  Json operator()(double real) const { return write_real(real); }
  Json operator()(std::complex<double> number) const {
    return {{"real", write_real(number.real())}, {"imag", write_real(number.imag())}};
  }
  Json operator()(const Constant& constant) const {
    return {{"kind", constant.kind}, {"name", constant.name}};
  }
  Json operator()(Value value) const { return {{"value", value.id}}; }
  Json operator()(const SizeExpression& expression) const {
    return {{"function", expression.function}, {"of", expression.operands}};
  }
  Json operator()(const auto& plain) const { return plain; }
};

Json write_op(const Op& op) {
  Json parameters = Json::array();
  for (const auto& parameter : op.parameters) {
    parameters.push_back({{"name", parameter.name},
                          {"keyword_only", parameter.keyword_only},
                          {"written", parameter.written},
                          {"optional", parameter.optional}});
    if (parameter.default_value) parameters.back()["default"] = *parameter.default_value;
  }
  return {{"name", op.name},
          {"overload", op.overload},
          {"random", op.random},
          {"parameters", parameters},
          {"spelling", op.spelling}};
}

std::shared_ptr<const Op> read_op(const Json& in) {
  Op op{.name = in.at("name"), .overload = in.at("overload"), .random = in.at("random")};
  op.spelling = in.value("spelling", "");
  for (const auto& entry : in.at("parameters")) {
    Parameter parameter{entry.at("name"), entry.at("keyword_only"), entry.at("written"),
                        entry.at("optional")};
    if (entry.contains("default")) parameter.default_value = entry["default"].get<Argument>();
    op.parameters.push_back(std::move(parameter));
  }
  return std::make_shared<const Op>(std::move(op));
}

void require(bool holds, const char* problem) {
  if (!holds) throw Error(problem);
}

void verify(const Graph& graph);

void verify(const Body& body, const Call& call) {
  const Argument* argument = call.argument(body.parameter);
  require(argument != nullptr &&
              (argument->is_none() || values_in(*argument).size() == body.reads.size()),
          "a body does not fit its call");
  verify(body.graph);
}

void verify(const Graph& graph) {
  std::set<ValueId> known;
  const auto define = [&](ValueId value) {
    require(value >= 0 && value < (1 << 30), "a value's number is out of range");
    require(known.insert(value).second, "a value is defined twice");
  };
  for (const auto& base : graph.bases) {
    define(base.id);
    dtype_named(base.dtype);
    require(base.fill.file.find('/') == std::string::npos, "a tensor lies outside the store");
  }
  for (size_t i = 0; i < graph.calls.size(); ++i) {
    const Call& call = graph.calls[i];
    require(!call.makes_input || (i < graph.first_op() && !call.operands().empty()),
            "a view op is out of place");
    for (const ValueId operand : call.operands()) {
      require(known.contains(operand), "a value is used before its definition");
    }
    for (const ValueId value : call.defined()) define(value);
    for (const Body& body : call.bodies) verify(body, call);
  }
  for (const ValueId output : graph.outputs) {
    require(known.contains(output), "an output is not defined");
  }
}

}  // namespace

void to_json(Json& out, const Argument& argument) {
  out = std::visit(ArgumentWriter{}, argument.content);
}

void from_json(const Json& in, Argument& argument) {
  auto& content = argument.content;
  if (in.is_null()) {
    content = std::monostate{};
  } else if (in.is_boolean()) {
    content = in.get<bool>();
  } else if (in.is_number_integer()) {
    content = in.get<int64_t>();
  } else if (in.is_number() || in.contains("float")) {
    content = read_real(in);
  } else if (in.is_string()) {
    content = in.get<std::string>();
  } else if (in.is_array()) {
    content = in.get<List>();
  } else if (in.contains("value")) {
    content = Value{in["value"]};
  } else if (in.contains("real")) {
    content = std::complex(read_real(in["real"]), read_real(in.at("imag")));
  } else if (in.contains("function")) {
    content = SizeExpression{in["function"], in.at("of").get<List>()};
  } else {
    content = Constant{in.at("kind"), in.at("name")};
  }
}

void to_json(Json& out, const Graph& graph) {
  Json ops = Json::array();
  Json calls = Json::array();
  std::map<const Op*, size_t> numbers;
  for (const auto& call : graph.calls) {
    const auto [entry, is_new] = numbers.emplace(call.op.get(), ops.size());
    if (is_new) ops.push_back(write_op(*call.op));
    calls.push_back({{"op", entry->second},
                     {"arguments", call.arguments},
                     {"results", call.results},
                     {"context", call.context},
                     {"origin", call.origin},
                     {"makes_input", call.makes_input},
                     {"readable", call.readable}});
    if (!call.bodies.empty()) calls.back()["bodies"] = call.bodies;
  }
  out = {{"bases", graph.bases},       {"ops", std::move(ops)},
         {"calls", std::move(calls)},  {"outputs", graph.outputs},
         {"settings", graph.settings}, {"differentiable", graph.differentiable},
         {"seed", graph.seed}};
  if (!graph.definitions.empty()) out["definitions"] = graph.definitions;
  if (graph.steps.exist()) out["steps"] = graph.steps;
}

void from_json(const Json& in, Graph& graph) {
  std::vector<std::shared_ptr<const Op>> ops;
  for (const auto& op : in.at("ops")) ops.push_back(read_op(op));
  for (const auto& entry : in.at("calls")) {
    const size_t op = entry.at("op");
    require(op < ops.size(), "a call names an op that is not listed");
    Call call{ops[op],
              entry.at("arguments").get<List>(),
              entry.at("results").get<List>(),
              entry.at("context").get<Context>(),
              entry.at("origin").get<Origin>(),
              entry.at("makes_input"),
              entry.at("readable"),
              entry.value("bodies", std::vector<Body>{})};
    require(call.arguments.size() == call.op->parameters.size(), "a call does not fit its op");
    graph.calls.push_back(std::move(call));
  }
  in.at("bases").get_to(graph.bases);
  in.at("outputs").get_to(graph.outputs);
  in.at("differentiable").get_to(graph.differentiable);
  in.at("settings").get_to(graph.settings);
  in.at("seed").get_to(graph.seed);
  graph.definitions = in.value("definitions", std::vector<Definition>{});
  graph.steps = in.value("steps", Steps{});
}

TORCH_REDUCE_FIELDS(TensorType, dtype, device, sizes, strides, offset, storage, storage_elements,
                    requires_grad)
TORCH_REDUCE_FIELDS(Recorded, id, type, file, role, name)
TORCH_REDUCE_FIELDS(Probe, value, before_call)
TORCH_REDUCE_FIELDS(Evaluation, failure, types, recorded)
TORCH_REDUCE_FIELDS(TorchScriptSource, model, inputs, device, seed, keep_size_expressions,
                    exposes_what_is_read, restore_numbers)
TORCH_REDUCE_FIELDS(Capture, graph, inputs)

Graph parse_graph(std::string_view text) {
  const auto limit_depth = [](int depth, Json::parse_event_t /*event*/, Json& /*parsed*/) {
    require(depth <= kDeepestNesting, "it is nested too deeply");
    return true;
  };
  try {
    auto graph = Json::parse(text, limit_depth).get<Graph>();
    verify(graph);
    return graph;
  } catch (const std::exception& problem) {
    throw Error(fmt::format("the saved program is damaged: {}", problem.what()));
  }
}

}  // namespace torch_reduce
