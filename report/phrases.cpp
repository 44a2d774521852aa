#include "report/phrases.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "minifier/explain/explanation.h"
#include "oracles/backend.h"
#include "oracles/source.h"
#include "report/cause_phrases.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr size_t kMostOpsInTitle = 4;

std::string text_of(const Json& field) {
  return field.is_string() ? field.get<std::string>() : "";
}

bool is_source(const Json& result) {
  return result.value("form", "") == "source";
}

std::string ops_in_words(const Json& result) {
  if (!result.at("constructs").empty()) return join(result["constructs"], " + ");
  if (is_source(result)) return "a compiled function";
  std::vector<std::string> ops;
  for (const auto& op : result.at("program").at("ops")) {
    if (std::ranges::count(ops, text_of(op.at("op"))) == 0) ops.push_back(op["op"]);
  }
  if (ops.empty() || ops.size() > kMostOpsInTitle) {
    return "a graph of " + counted(result.at("after").at("ops"), "op");
  }
  return join(ops, " + ");
}

std::string symptom_of(const Json& symptom) {
  const std::string kind = symptom.at("kind");
  if (symptom.at("is_rounding") == true) return "rounds differently";
  if (kind == "crash") return "crashes with " + text_of(symptom.at("exit"));
  if (kind == "hang") return "hangs";
  if (kind == "exception") return "raises " + text_of(symptom.at("raised").at("type"));
  if (kind == "nondeterministic") return "gives results that change from run to run";
  if (kind == "metadata") return "returns a tensor with the wrong " + text_of(symptom.at("aspect"));
  if (kind == "mutation") return "leaves wrong values in an input";
  if (kind == "state") return "leaves wrong Python state";
  if (kind == "gradient") return "gives a wrong gradient";
  return kind == "value" ? "gives wrong values" : "fails a test";
}

std::string trigger_of(const Json& result) {
  const auto triggers = triggers_of(result);
  return triggers.empty() ? "" : " when " + text_of(triggers[0].at("when"));
}

std::string compiler_of(const Json& result) {
  if (!Backend::named(result.at("backend")).compiles) {
    const auto reference =
        text_of(result.at("reference_python")).empty()
            ? text_of(result.at("reference_device")) + text_of(result.at("reference_dtype"))
            : "another release";
    return text_of(result.at("device")) + " against " + reference;
  }
  return component_of(result) + ", " + text_of(result.at("device"));
}

Json values_of(const Json& symptom) {
  const Json& difference = symptom.at("difference");
  if (difference.is_null()) return nullptr;
  const Json& errors = difference.at("errors");
  const auto figure = [&](const char* name) {
    return fmt::format("{:.3g}", errors.at(name).get<double>());
  };
  const bool has_elements = symptom.at("kind") != "metadata";
  const auto place =
      difference.at("worst").empty() ? "value" : "at " + to_text(difference["worst"]);
  return {{"place", has_elements ? place : text_of(symptom["aspect"])},
          {"expected", difference.at("expected")},
          {"actual", difference.at("actual")},
          {"exact", difference.at("exact")},
          {"has_fp64", errors.at("has_fp64")},
          {"lacks_fp64", has_elements && errors["has_fp64"] == false},
          {"reference_error", figure("reference")},
          {"subject_error", figure("subject")},
          {"reference_rms", figure("reference_rms")},
          {"subject_rms", figure("subject_rms")}};
}

/// What each side gives, in a few words.
std::pair<std::string, std::string> expected_and_actual(const Json& result) {
  const Json& symptom = result.at("symptom");
  const Json& kind = symptom.at("kind");
  if (const Json& difference = symptom.at("difference"); !difference.is_null()) {
    const Json& worst = difference.at("worst");
    const auto place = kind == "metadata" || worst.empty() ? "" : " at " + to_text(worst);
    return {text_of(difference.at("expected")) + place, text_of(difference.at("actual"))};
  }
  if (kind == "custom") return {"the test passes", "it fails"};
  const bool ends_run = kind == "exception" || kind == "crash" || kind == "hang";
  return {ends_run ? "no error, as without compilation" : "the same as without compilation",
          symptom.at("message")};
}

/// Triage asks this first of any wrong number from Inductor.
std::string effect_of_precision_casts(const Json& result) {
  for (const char* list : {"conditions", "does_not_matter"}) {
    for (const auto& condition : result.at(list)) {
      if (!text_of(condition.at("subject")).ends_with("emulate_precision_casts")) continue;
      if (list == std::string_view("does_not_matter")) return "makes no difference";
      return condition.value("when", "").empty() ? "makes the fault go away" : "the fault needs it";
    }
  }
  const auto stage = text_of(result.at("first_failing_stage"));
  return stage.empty() || stage == "inductor" ? "not measured" : "does not apply at that stage";
}

Json culprit_fields(const Json& result) {
  const Json& culprit = result.at("culprit");
  if (culprit.is_null() || culprit.at("kernel").is_null()) return nullptr;
  return {
      {"kernel_name", culprit["kernel"]},
      {"kernel_code", culprit.at("code")},
      {"diff", culprit.at("diff")},
      {"right_with", culprit.at("right_with")},
      {"builds", culprit.at("builds")},
      {"has_builds", !culprit["builds"].empty()},
      {"sanitizer_says", culprit.at("sanitizer")},
      {"has_script", std::ranges::count(result.at("explained_files"), Json(kKernelScript)) > 0}};
}

}  // namespace

std::vector<Json> triggers_of(const Json& result) {
  std::vector<Json> triggers = result.at("conditions");
  std::erase_if(triggers,
                [](const Json& condition) { return condition.value("when", "").empty(); });
  return triggers;
}

std::string title_of(const Json& result) {
  return fmt::format("[{}] {} {}{}", compiler_of(result), ops_in_words(result),
                     symptom_of(result.at("symptom")), trigger_of(result));
}

std::string size_of(const Json& result, const char* when, const char* separator) {
  const Json& size = result.at(when);
  if (is_source(result)) return counted(size.at("lines"), "line");
  const auto inputs =
      size.at("elements") == 0 ? "no inputs" : counted(size["elements"], "input element");
  return counted(size.at("ops"), "op") + separator + inputs;
}

std::string idle_factors_of(const Json& result) {
  // Several of one kind go by its name, unless another of that kind matters.
  static const std::map<std::string, std::string> kinds = {
      {"size", "sizes"},   {"layout", "layouts"},     {"dtype", "dtypes"},
      {"value", "values"}, {"argument", "arguments"}, {"option", "compile options"}};
  const auto count = [&](const char* list, const Json& factor) {
    return std::ranges::count_if(result.at(list),
                                 [&](const Json& each) { return each.at("factor") == factor; });
  };
  std::vector<std::string> names;
  for (const auto& condition : result.at("does_not_matter")) {
    const std::string factor = condition.at("factor");
    std::string name = condition.at("subject");
    if (factor == "option" && !contains(name, " ")) name.insert(0, "the option ");
    if (kinds.contains(factor) && count("does_not_matter", factor) > 1) {
      name = (count("conditions", factor) > 0 ? "other " : "") + kinds.at(factor);
    }
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return in_words(names, "or");
}

std::string releases_of(const Json& result) {
  std::vector<std::string> parts;
  if (const Json& releases = result.at("releases"); !releases.is_null()) {
    parts.push_back(releases.at("text"));
  }
  for (const auto& condition : result.at("conditions")) {
    if (condition.at("factor") == "version") parts.push_back(condition.at("text"));
  }
  return join(parts, "; ");
}

RunsThatFailed failure_ratio_of(const Json& result) {
  if (const Json& ratio = result.at("failure_ratio"); !ratio.is_null()) {
    return {ratio.at("failed"), ratio.at("runs")};
  }
  return {result.at("symptom").at("failing_runs"), result["symptom"].at("runs")};
}

std::vector<std::string> figures_of(const Json& result) {
  const Json& errors = result.at("errors");
  const auto against_fp64 = [](const Json& of) {
    return fmt::format("error against fp64: {:.2g} eager, {:.2g} compiled",
                       of.at("reference").get<double>(), of.at("subject").get<double>());
  };
  std::vector lines = {fmt::format(
      "largest difference {:.2g}; {}", errors.at("difference").get<double>(),
      errors.at("has_fp64") == true ? "largest " + against_fp64(errors)
                                    : "eager with perturbed rounding was the measure, not fp64")};
  if (const Json& scalar = result.at("scalar_errors"); !scalar.is_null() && scalar != errors) {
    lines.push_back("its scalar result, such as a loss, has this " + against_fp64(scalar));
  }
  return lines;
}

std::string proof_of(const Json& workaround) {
  const std::string proof = workaround.at("proven_on");
  if (proof == "reproducer") return "proven on the reproducer only";
  const bool is_partial =
      !workaround.value("ran_to_end", true) && workaround.at("calls").is_number();
  return fmt::format("proven on {}your {}",
                     is_partial ? "the first " + counted(workaround["calls"], "call") + " of " : "",
                     proof);
}

std::string duration_of(const Json& seconds) {
  if (!seconds.is_number()) return "";
  const double length = seconds;
  if (length >= 99.95) return fmt::format("{:.0f} s", length);
  if (length >= 0.9995) return fmt::format("{:.3g} s", length);
  if (length >= 0.9995e-3) return fmt::format("{:.3g} ms", length * 1e3);
  return fmt::format("{:.3g} \u00b5s", length * 1e6);
}

std::string speed_of(const Json& workaround, const Json& result) {
  const Json& speeds = result.at("speeds");
  if (speeds.is_null() || workaround.at("seconds").is_null()) return "";
  std::vector<std::string> parts = {duration_of(workaround["seconds"]) + " with the workaround"};
  for (const auto& [side, name] : {std::pair{"compiled", " with the fault"}, {"eager", " eager"}}) {
    if (speeds.at(side).is_number()) parts.push_back(duration_of(speeds[side]) + name);
  }
  return fmt::format("{} ({})", join(parts, ", "), text_of(speeds.at("of")));
}

std::vector<std::string> needs_of(const Json& result) {
  std::vector<std::string> needs;
  const auto variables = result.value("reads_variables", std::vector<std::string>{});
  if (!variables.empty()) {
    const bool has_argument = std::ranges::any_of(
        variables, [](auto& name) { return name.starts_with(kArgumentVariable); });
    needs.push_back(fmt::format(
        "repro.py reads {} from the environment, since it must not hold the value{}.",
        in_words(variables),
        has_argument
            ? fmt::format(". {}N is argument N of the command that was reduced", kArgumentVariable)
            : ""));
  }
  if (result.value("reads_folder", false)) {
    needs.emplace_back("repro.py needs files of the folder where the command ran.");
  }
  return needs;
}

std::string own_data_of(const Json& result) {
  if (!result.value("uses_own_data", false)) {
    const bool quotes_element =
        result.value("reads_folder", false) && !result.at("symptom").at("difference").is_null();
    return quotes_element ? "report.md quotes an element that was computed from your files" : "";
  }
  std::vector<std::string> files = {result.at("uses_data_file") == true ? "data.pt" : "repro.py"};
  for (const auto& name : result.at("explained_files")) files.push_back(name);
  files.insert(files.end(), {"report.md", is_source(result) ? "report.html" : "the model's files"});
  return "values of your own tensors are in " + in_words(files);
}

Json common_fields(const Json& result) {
  const auto texts = [](const auto& conditions) {
    Json items = Json::array();
    for (const auto& item : conditions) items.push_back(item.at("text"));
    return items;
  };
  const auto triggers = triggers_of(result);
  const auto [expected, actual] = expected_and_actual(result);
  const auto [failed, runs] = failure_ratio_of(result);
  Json fields = {{"title", title_of(result)},
                 {"summary", result.at("message")},
                 {"before", size_of(result, "before", " and ")},
                 {"after", size_of(result, "after", " and ")},
                 {"expected", expected},
                 {"actual", actual},
                 {"ratio", fmt::format("{} of {}", failed, counted(runs, "run"))},
                 {"is_unsteady", failed < runs},
                 {"stage", stage_of(result)},
                 {"cause", cause_of(result)},
                 {"faulty_kernel", kernel_of(result)},
                 {"culprit", culprit_fields(result)},
                 {"project", project_of(result)},
                 {"backend_files", result.at("backend_files")},
                 {"releases", releases_of(result)},
                 {"precision_casts", effect_of_precision_casts(result)},
                 {"values", values_of(result.at("symptom"))},
                 {"trigger", triggers.empty() ? Json() : triggers[0].at("text")},
                 {"conditions", texts(result.at("conditions"))},
                 {"has_conditions", !result["conditions"].empty()},
                 {"idle_factors", idle_factors_of(result)},
                 {"does_not_matter", texts(result.at("does_not_matter"))},
                 {"has_stages", !result.at("stages").empty()},
                 {"unfinished", result.at("status") != "finished"},
                 {"same", nullptr}};
  for (const char* name : {"pytorch", "device", "reproducer", "backward_reproducer",
                           "cpp_reproducer", "stages", "uses_own_data", "uses_data_file", "notes",
                           "sanitizer", "kernel", "environment", "companions"}) {
    fields[name] = result.at(name);
  }
  for (const auto& need : needs_of(result)) fields["notes"].push_back(need);
  if (const Json& same = result.at("dynamo_says_same"); same.is_boolean()) {
    fields["same"] = same == true ? "True" : "False";
  }
  return fields;
}

}  // namespace torch_reduce
