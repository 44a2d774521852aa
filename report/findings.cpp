#include "report/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "graph/python/printer.h"
#include "oracles/serialise.h"
#include "report/privacy.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {

NLOHMANN_JSON_SERIALIZE_ENUM(Trial::Result, {{Trial::Result::invalid, "invalid"},
                                             {Trial::Result::fails, "fails"},
                                             {Trial::Result::passes, "passes"},
                                             {Trial::Result::other_fault, "other fault"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Status, {{Status::running, "running"},
                                      {Status::finished, "finished"},
                                      {Status::interrupted, "interrupted"},
                                      {Status::time_limit, "time limit"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Layer, {{Layer::inductor, "inductor"},
                                     {Layer::dynamo, "dynamo"},
                                     {Layer::aot_autograd, "aot_autograd"},
                                     {Layer::decomposition, "decomposition"},
                                     {Layer::partitioner, "partitioner"},
                                     {Layer::pass, "pass"},
                                     {Layer::lowering, "lowering"},
                                     {Layer::scheduler, "scheduler"},
                                     {Layer::codegen, "codegen"},
                                     {Layer::cuda_graphs, "cuda_graphs"},
                                     {Layer::cxx_compiler, "cxx_compiler"},
                                     {Layer::triton, "triton"},
                                     {Layer::llvm, "llvm"},
                                     {Layer::ptxas, "ptxas"}})
void to_json(Json& out, const RoundingRow& row) {
  const auto& [eager, compiled, share, is_left_out] = row.errors;
  out = {{"module", row.origin.module},
         {"file", row.origin.file},
         {"line", row.origin.line},
         {"op", row.op},
         {"share", share},
         {"eager_error", eager.error},
         {"eager_share", eager.share},
         {"compiled_error", compiled ? Json(compiled->error) : Json()},
         {"compiled_share", compiled ? Json(compiled->share) : Json()},
         {"dropped_cast", row.dropped_cast.empty() ? Json() : Json(row.dropped_cast)}};
}

void from_json(const Json& in, RoundingRow& row) {
  row = {{in.at("module"), in.at("file"), in.at("line")},
         in.at("op"),
         {{in.at("eager_error"), in.at("eager_share")}, {}, in.at("share")}};
  if (!in.at("compiled_share").is_null()) {
    row.errors.compiled = {in.at("compiled_error"), in["compiled_share"]};
  }
  if (!in.at("dropped_cast").is_null()) row.dropped_cast = in["dropped_cast"];
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Extent, ops, elements)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trial, change, result, difference, size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Condition, factor, subject, text, trials, when)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rounding, rows, remedy, workarounds)

namespace {

constexpr int64_t kMostOpsListed = 200;
constexpr int64_t kMostOpsToLocate = 10;

std::string type_text(const TensorType& type) {
  return fmt::format("{}[{}]", dtype_named(type.dtype).short_name, fmt::join(type.sizes, ","));
}

Json describe_graph(const Graph& graph) {
  Json description = {
      {"inputs", Json::array()}, {"ops", Json::array()}, {"outputs", Json::array()}};
  if (graph.op_count() > kMostOpsListed) return description;
  const Names names = name_values(graph);
  const auto named = [&](const std::vector<ValueId>& values) {
    Json list = Json::array();
    for (const ValueId value : values) {
      list.push_back({{"name", names.at(value)}, {"type", type_text(graph.type(value))}});
    }
    return list;
  };
  description["inputs"] = named(graph.inputs());
  description["outputs"] = named(graph.outputs);
  for (size_t i = graph.first_op(); i < graph.calls.size(); ++i) {
    const Call& call = graph.calls[i];
    description["ops"].push_back({{"op", call.op->base_name()},
                                  {"statement", python_statement(call, graph, names)},
                                  {"operands", named(call.operands())},
                                  {"results", named(call.defined())},
                                  {"module", call.origin.module},
                                  {"file", call.origin.file},
                                  {"line", call.origin.line}});
  }
  return description;
}

Json or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

Json describe_culprit(const Culprit& culprit, const std::optional<Graph>& graph) {
  Json lines = Json::array();
  for (const size_t call : culprit.calls) {
    const Origin& origin = graph.value().calls.at(call).origin;
    const Json line = {{"file", origin.file}, {"line", origin.line}};
    if (!origin.file.empty() && std::ranges::count(lines, line) == 0) lines.push_back(line);
  }
  return {{"layer", culprit.layer},
          {"kernel", or_null(culprit.kernel)},
          {"ops", culprit.ops},
          {"buffer", or_null(culprit.buffer)},
          {"decision", or_null(culprit.decision)},
          {"unchecked", culprit.unchecked},
          {"lines", lines},
          {"code", culprit.code},
          {"right_with", or_null(culprit.right_with)},
          {"diff", culprit.diff},
          {"builds", culprit.builds},
          {"seconds", culprit.seconds},
          {"sanitizer", or_null(culprit.sanitizer_says)}};
}

Json describe_explanation(const Explanation& explanation, const std::optional<Graph>& graph) {
  Json description = {
      {"conditions", Json::array()},
      {"does_not_matter", Json::array()},
      {"stages", explanation.stages},
      {"constructs", explanation.constructs},
      {"culprit", explanation.culprit ? describe_culprit(*explanation.culprit, graph) : Json()},
      {"first_failing_stage", or_null(explanation.first_failing_stage)},
      {"subsystem", or_null(explanation.subsystem)},
      {"application", or_null(explanation.application)}};
  description["project"] = explanation.project.empty() ? Json()
                                                       : Json{{"name", explanation.project},
                                                              {"issues", explanation.issues}};
  for (const auto& condition : explanation.conditions) {
    description[condition.matters ? "conditions" : "does_not_matter"].push_back(condition);
  }
  return description;
}

Json describe_workarounds(const Workarounds& found, const std::string& upgrade) {
  std::vector<Workaround> all = found.ranked;
  if (!upgrade.empty()) {
    all.push_back({.change = "upgrade to PyTorch " + upgrade, .kind = Workaround::Kind::upgrade});
  }
  return {{"ways_out", all},
          {"workaround",
           all.empty() ? Json() : Json{{"change", all[0].change}, {"code", all[0].lines}}},
          {"ways_tried", found.tried},
          {"speeds", found.speeds.compiled || found.speeds.eager ? Json(found.speeds) : Json()}};
}

/// The call that the explanation singles out, and then the others from the last to the first.
std::vector<const Call*> suspects_in(const Graph& graph, const Explanation& explanation) {
  std::vector<const Call*> suspects;
  for (const Call& call : std::views::reverse(graph.calls)) {
    if (call.op->base_name() == explanation.application) suspects.push_back(&call);
  }
  for (const Condition& condition : explanation.conditions) {
    if (condition.call && !condition.when.empty()) {
      suspects.push_back(&graph.calls.at(*condition.call));
    }
  }
  if (const auto& culprit = explanation.culprit) {
    for (const size_t call : std::views::reverse(culprit->calls)) {
      suspects.push_back(&graph.calls.at(call));
    }
  }
  for (const Call& call : std::views::reverse(graph.calls)) suspects.push_back(&call);
  return suspects;
}

/// The ops that are left say more than the call does.
std::optional<Place> location_of(std::optional<Place> place, const std::optional<Graph>& graph,
                                 const Explanation& explanation) {
  if (!graph || graph->op_count() > kMostOpsToLocate) return place;
  for (const Call* call : suspects_in(*graph, explanation)) {
    const auto& [module, file, line] = call->origin;
    if (file.empty() && module.empty()) continue;
    if (!place) place.emplace();
    if (!module.empty()) place->module = module;
    if (file.empty()) continue;
    place->file = file;
    place->line = line;
    break;
  }
  return place;
}

std::optional<Excerpt> excerpt_for(const std::optional<Place>& place,
                                   const std::optional<Excerpt>& earlier) {
  if (!place) return std::nullopt;
  if (earlier && earlier->file == place->file && earlier->line == place->line) return earlier;
  return excerpt_of(place->file, place->line);
}

std::vector<std::string> notes_of(const Findings& findings, const Reproducer& reproducer) {
  std::vector<std::string> all;
  for (const auto& notes : {findings.check.notes,
                            findings.reduction.notes,
                            reproducer.notes,
                            findings.workarounds.notes,
                            findings.releases.notes,
                            {findings.cost.shortage}}) {
    std::ranges::copy_if(notes, std::back_inserter(all), [&](const std::string& note) {
      return !note.empty() && std::ranges::count(all, note) == 0;
    });
  }
  return all;
}

Json describe_symptom(const Symptom& symptom) {
  Json description = symptom;
  description.erase("wrong_positions");
  description["signature"] = symptom.aspect + symptom.exit;
  if (const auto& raised = symptom.raised) {
    description["signature"] =
        join({description["raised"].at("stage"), raised->type, raised->place, raised->words}, " ");
  }
  return description;
}

Json describe_reproducer(const Reproducer& reproducer) {
  const Graph graph = reproducer.graph.value_or(Graph{});
  const bool uses_own_data = std::ranges::any_of(
      graph.bases, [](const Base& base) { return base.fill.kind == Fill::Kind::stored; });
  const Json sanitizer = {{"tool", reproducer.sanitizer},
                          {"findings", reproducer.sanitizer_findings}};
  return {{"form", reproducer.graph ? "graph" : "source"},
          {"libraries", reproducer.libraries},
          {"program", describe_graph(graph)},
          {"reproducer", reproducer.text},
          {"verified", reproducer.verified},
          {"uses_own_data", uses_own_data || reproducer.exposure.has_tensor_values},
          {"reads_variables", reproducer.exposure.variables},
          {"reads_folder", reproducer.exposure.reads_folder},
          {"uses_data_file", std::ranges::any_of(graph.bases, needs_data_file)},
          {"backward_reproducer", reproducer.backward},
          {"companions", reproducer.companions},
          {"backend_files", reproducer.backend_files},
          {"cpp_reproducer", reproducer.cpp},
          {"kernel", reproducer.kernel},
          {"dynamo_says_same", reproducer.dynamo_says_same},
          {"environment", reproducer.environment},
          {"sanitizer", reproducer.sanitizer.empty() ? Json() : sanitizer}};
}

/// Before there is a reproducer, the fault is that of the initial check.
Reproducer best_of(const Findings& findings) {
  const InitialCheck& check = findings.check;
  if (findings.reduction.reproducer) return *findings.reduction.reproducer;
  if (check.failing) return {.symptom = check.failing->symptom, .graph = check.failing->test_case};
  const bool has_symptom = check.outcome && !check.outcome->symptoms.empty();
  return {.symptom = has_symptom ? check.outcome->symptoms[0] : Symptom{}};
}

}  // namespace

std::vector<fs::path> Reproducer::files_in(const fs::path& folder) const {
  std::vector<fs::path> files = {folder / "repro.py"};
  for (const auto& name : companions) files.push_back(folder / name);
  if (fs::exists(folder / "data.pt")) files.push_back(folder / "data.pt");
  return files;
}

Json to_result(const Findings& findings) {
  const auto& [status, check, reduction, workarounds, releases, cost, log, earlier_excerpt] =
      findings;
  const Reproducer best = best_of(findings);
  const auto& known = reduction.gone ? reduction.gone : check.outcome;
  Outcome outcome = known.value_or(Outcome{});
  if (reduction.reproducer) outcome.verdict = Verdict::mismatch;
  const auto location = location_of(check.location, best.graph, reduction.explanation);
  Json result = {{"format", kFormat},
                 {"status", status},
                 {"source", check.input},
                 {"backend", check.target.backend},
                 {"device", check.device},
                 {"reference_device", check.target.reference_device},
                 {"reference_dtype", check.target.reference_dtype},
                 {"reference_python", check.target.reference_python},
                 {"pytorch", reduction.pytorch.empty() ? check.pytorch : reduction.pytorch},
                 {"verdict", known || reduction.reproducer ? Json(outcome.verdict) : Json()},
                 {"message", outcome.message},
                 {"errors", outcome.errors},
                 {"scalar_errors", outcome.scalar_errors},
                 {"rounding", check.rounding.rows},
                 {"symptom", nullptr},
                 {"failure_ratio", nullptr},
                 {"before", check.size},
                 {"after", best.graph ? Extent::of(*best.graph) : check.size},
                 {"checks", cost.checks},
                 {"seconds", cost.seconds},
                 {"cost",
                  {{"checks_for_ops", cost.checks_for_ops},
                   {"seconds_for_ops", cost.seconds_for_ops},
                   {"checking_seconds", cost.checking_seconds},
                   {"checks_for_ways_out", workarounds.checks},
                   {"runs_for_ways_out", workarounds.runs}}},
                 {"compared", reduction.gone ? Compared{1, 1, 1, check.target.gradients ? 1 : 0}
                                             : check.compared},
                 {"location", location},
                 {"excerpt", excerpt_for(location, earlier_excerpt)},
                 {"releases", releases.history},
                 {"notes", notes_of(findings, best)},
                 {"explained_files", reduction.explained_files},
                 {"log", log}};
  const bool has_searched = !workarounds.ranked.empty() || !workarounds.tried.empty();
  result.update(describe_workarounds(has_searched ? workarounds : check.rounding.workarounds,
                                     releases.upgrade));
  result.update(describe_explanation(reduction.explanation, best.graph));
  if (outcome.verdict != Verdict::mismatch) return result;

  const Symptom& symptom = best.symptom;
  result.update({{"symptom", describe_symptom(symptom)}, {"message", symptom.message}});
  // A watched program's runs are not counted, only those of a graph or a reproducer.
  if (best.graph || best.verified == true) {
    result["failure_ratio"] = {{"failed", symptom.failing_runs}, {"runs", symptom.runs}};
  }
  if (symptom.difference) result["errors"] = symptom.difference->errors;
  if (symptom.is_rounding) {
    result["message"] = symptom.message + ". That exceeds the given tolerance, but it is rounding";
  }
  if (best.text.empty() && !best.graph) return result;

  result["before"]["lines"] = best.lines_before > 0 ? Json(best.lines_before) : Json();
  result["after"]["lines"] = count_lines(best.text);
  result.update(describe_reproducer(best));
  result["redactions"] = redactions_for(result, best.exposure.private_parts);
  return result;
}

Workarounds workarounds_in(const Json& result, const std::string& pytorch) {
  if (result.is_null() || result.at("pytorch") != pytorch) return {};
  Workarounds found{result.at("ways_out"), result.at("ways_tried")};
  // Only a search of the releases says that, and it says it again.
  std::erase_if(found.ranked, [](auto& each) { return each.kind == Workaround::Kind::upgrade; });
  if (!result.at("speeds").is_null()) found.speeds = result["speeds"];
  return found;
}

void to_json(Json& out, const InitialCheck& value) {
  out = {{"source", value.input}, {"backend", value.target.backend}, {"device", value.device},
         {"before", value.size},  {"compared", value.compared},      {"location", value.location},
         {"notes", value.notes},  {"rounding", value.rounding}};
}

void from_json(const Json& in, InitialCheck& value) {
  value = {.input = in.at("source"),
           .target = {.backend = in.at("backend")},
           .device = in.at("device"),
           .size = in.at("before"),
           .compared = in.at("compared"),
           .location = in.at("location").get<std::optional<Place>>(),
           .notes = in.at("notes"),
           .rounding = in.value("rounding", Rounding{})};
}

}  // namespace torch_reduce
