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
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Extent, ops, elements)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trial, change, result, difference, size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Condition, factor, subject, text, trials, when)

namespace {

constexpr int64_t kMostOpsListed = 200;
constexpr int64_t kMostOpsToLocate = 10;

std::string type_text(const TensorType& type) {
  return fmt::format("{}[{}]", dtype_named(type.dtype).short_name, fmt::join(type.sizes, ","));
}

Json describe_program(const Program& program) {
  Json description = {
      {"inputs", Json::array()}, {"ops", Json::array()}, {"outputs", Json::array()}};
  if (program.op_count() > kMostOpsListed) return description;
  const Names names = name_values(program);
  const auto named = [&](const std::vector<ValueId>& values) {
    Json list = Json::array();
    for (const ValueId value : values) {
      list.push_back({{"name", names.at(value)}, {"type", type_text(program.type(value))}});
    }
    return list;
  };
  description["inputs"] = named(program.inputs());
  description["outputs"] = named(program.outputs);
  for (size_t i = program.first_op(); i < program.calls.size(); ++i) {
    const Call& call = program.calls[i];
    description["ops"].push_back({{"op", call.op->base_name()},
                                  {"statement", python_statement(call, program, names)},
                                  {"operands", named(call.operands())},
                                  {"results", named(call.defined())},
                                  {"module", call.origin.module},
                                  {"file", call.origin.file},
                                  {"line", call.origin.line}});
  }
  return description;
}

Json describe_explanation(const Explanation& explanation) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json description = {{"conditions", Json::array()},
                      {"does_not_matter", Json::array()},
                      {"stages", explanation.stages},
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

/// The best way out, under the key that the first release had.
Json describe_workaround(const std::vector<WayOut>& ways) {
  return ways.empty() ? Json() : Json{{"change", ways[0].change}, {"code", ways[0].lines}};
}

/// The call that the explanation singles out, and then the others from the last to the first.
std::vector<const Call*> suspects_in(const Program& program, const Explanation& explanation) {
  std::vector<const Call*> suspects;
  for (const Call& call : std::views::reverse(program.calls)) {
    if (call.op->base_name() == explanation.application) suspects.push_back(&call);
  }
  for (const Condition& condition : explanation.conditions) {
    if (condition.call && !condition.when.empty()) {
      suspects.push_back(&program.calls.at(*condition.call));
    }
  }
  for (const Call& call : std::views::reverse(program.calls)) suspects.push_back(&call);
  return suspects;
}

/// The ops that are left say more than the call does.
std::optional<Place> location_of(const Findings& findings) {
  std::optional<Place> place = findings.location;
  if (!findings.failing || findings.failing->program.op_count() > kMostOpsToLocate) return place;
  for (const Call* call : suspects_in(findings.failing->program, findings.explanation)) {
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

std::optional<Excerpt> excerpt_for(const Findings& findings) {
  const auto place = location_of(findings);
  if (!place) return std::nullopt;
  const auto& earlier = findings.earlier_excerpt;
  if (earlier && earlier->file == place->file && earlier->line == place->line) return earlier;
  return excerpt_of(place->file, place->line);
}

std::vector<std::string> notes_of(const Findings& findings) {
  auto notes = findings.notes;
  if (!findings.shortage.empty()) notes.push_back(findings.shortage);
  const auto add = [&](const std::string& what, const std::string& why) {
    const auto note = fmt::format("{} ({}).", what, why);
    if (!why.empty() && std::ranges::count(notes, note) == 0) notes.push_back(note);
  };
  if (findings.why_no_archive == findings.why_no_model) {
    add("No model.pt or model.pt2: they cannot hold this program", findings.why_no_model);
  } else {
    add("No model.pt: TorchScript cannot hold this program", findings.why_no_model);
    add("No model.pt2: torch.export cannot hold this program", findings.why_no_archive);
  }
  add("A smaller program may exist, since some could not be checked", findings.why_unchecked);
  return notes;
}

}  // namespace

Json to_result(const Findings& findings) {
  const SourceProgress& source = findings.source_progress;
  Json result = {
      {"format", kFormat},
      {"status", findings.status},
      {"source", findings.source},
      {"backend", findings.target.backend},
      {"device", findings.device},
      {"reference_device", findings.target.reference_device},
      {"pytorch", findings.pytorch},
      {"verdict", findings.has_verdict ? Json(to_string(findings.outcome.verdict)) : Json()},
      {"message", findings.outcome.message},
      {"errors", findings.outcome.errors},
      {"symptom", nullptr},
      {"failure_ratio", nullptr},
      {"before", findings.before},
      {"after", findings.before},
      {"checks", findings.checks},
      {"seconds", findings.seconds},
      {"cost",
       {{"checks_for_ops", findings.checks_for_ops},
        {"seconds_for_ops", findings.seconds_for_ops},
        {"checking_seconds", findings.checking_seconds},
        {"checks_for_ways_out", findings.checks_for_ways_out},
        {"runs_for_ways_out", findings.runs_for_ways_out}}},
      {"compared", findings.compared},
      {"location", location_of(findings)},
      {"excerpt", excerpt_for(findings)},
      {"releases", findings.releases},
      {"ways_out", findings.ways_out},
      {"workaround", describe_workaround(findings.ways_out)},
      {"ways_tried", findings.ways_tried},
      {"speeds", findings.speeds},
      {"notes", notes_of(findings)}};
  result.update(describe_explanation(findings.explanation));
  if (!findings.failing && findings.outcome.symptoms.empty()) return result;

  const Symptom& symptom =
      findings.failing ? findings.failing->symptom : findings.outcome.symptoms[0];
  result.update({{"symptom", symptom}, {"message", symptom.message}});
  result["symptom"].erase("wrong_positions");
  // A watched program's runs are not counted, only those of a graph or a reproducer.
  if (findings.failing || findings.verified == true) {
    result["failure_ratio"] = {{"failed", symptom.failing_runs}, {"runs", symptom.runs}};
  }
  if (symptom.difference) result["errors"] = symptom.difference->errors;
  if (symptom.is_rounding) {
    result["message"] = symptom.message + ". That exceeds the given tolerance, but it is rounding";
  }
  if (findings.reproducer.empty() && !findings.failing) return result;

  const Program program = findings.failing ? findings.failing->program : Program{};
  const bool uses_own_data = std::ranges::any_of(
      program.bases, [](const Base& base) { return base.fill.kind == Fill::Kind::stored; });
  if (findings.failing) result["after"] = Extent::of(program);
  result["before"]["lines"] = source.lines_before > 0 ? Json(source.lines_before) : Json();
  result["after"]["lines"] = count_lines(findings.reproducer);
  result.update({{"form", findings.failing ? "graph" : "source"},
                 {"libraries", source.libraries},
                 {"program", describe_program(program)},
                 {"reproducer", findings.reproducer},
                 {"verified", findings.verified},
                 {"uses_own_data", uses_own_data || findings.exposure.has_tensor_values},
                 {"reads_variables", findings.exposure.variables},
                 {"reads_folder", findings.exposure.reads_folder},
                 {"uses_data_file", std::ranges::any_of(program.bases, needs_data_file)},
                 {"backward_reproducer", findings.backward_reproducer},
                 {"companions", findings.companions},
                 {"backend_files", findings.backend_files},
                 {"kernel", findings.kernel},
                 {"dynamo_says_same", findings.dynamo_says_same},
                 {"environment", findings.environment},
                 {"sanitizer", nullptr}});
  if (!findings.sanitizer.empty()) {
    result["sanitizer"] = {{"tool", findings.sanitizer}, {"findings", findings.sanitizer_findings}};
  }
  result["redactions"] = redactions_for(result, findings.exposure.private_parts);
  return result;
}

Json saved_findings(const Findings& findings) {
  return {{"source", findings.source},     {"backend", findings.target.backend},
          {"device", findings.device},     {"before", findings.before},
          {"checks", findings.checks},     {"seconds", findings.seconds},
          {"compared", findings.compared}, {"location", findings.location}};
}

void restore_ways_out(const Json& result, Findings& findings) {
  if (result.value("pytorch", "") != findings.pytorch) return;
  findings.ways_out = result.value("ways_out", std::vector<WayOut>{});
  // Only a search of the releases says that, and it says it again.
  std::erase_if(findings.ways_out, [](auto& way) { return way.kind == WayOut::Kind::upgrade; });
  findings.ways_tried = result.value("ways_tried", std::vector<std::string>{});
  result.value("speeds", Json()).get_to(findings.speeds);
}

Findings restored_findings(const Json& saved) {
  return {.source = saved.at("source"),
          .target = {.backend = saved.at("backend")},
          .device = saved.at("device"),
          .before = saved.at("before"),
          .checks = saved.at("checks"),
          .seconds = saved.at("seconds"),
          .compared = saved.at("compared"),
          .location = saved.at("location").get<std::optional<Place>>()};
}

}  // namespace torch_reduce
