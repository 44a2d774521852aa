#include "report/phrases.h"

#include <fmt/format.h>

#include <algorithm>

#include "oracles/backend.h"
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
  if (is_source(result)) return "a program of " + counted(result.at("after").at("lines"), "line");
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
  const std::string signature = symptom.at("signature");
  const std::string message = symptom.at("message");
  if (symptom.at("is_rounding") == true) return "rounds differently";
  if (kind == "crash") return "crashes with " + signature;
  if (kind == "hang") return "hangs";
  if (kind == "exception") return "raises " + message.substr(0, message.find(':'));
  if (kind == "nondeterministic") return "gives results that change from run to run";
  if (kind == "metadata") return "returns a tensor with the wrong " + signature;
  if (kind == "mutation") return "leaves wrong values in an input";
  if (kind == "state") return "leaves wrong Python state";
  if (kind == "gradient") return "gives a wrong gradient";
  return kind == "value" ? "gives wrong values" : "fails a test";
}

/// The first condition that is short and about the user's tensors.
std::string trigger_of(const Json& result) {
  for (const auto& condition : result.at("conditions")) {
    if (const auto when = condition.value("when", ""); !when.empty()) return " when " + when;
  }
  return "";
}

std::string compiler_of(const Json& result) {
  if (!Backend::named(result.at("backend")).compiles) {
    return text_of(result.at("device")) + " against " + text_of(result.at("reference_device"));
  }
  return fs::path(text_of(result["backend"])).filename().string() + ", " +
         text_of(result.at("device"));
}

Json values_of(const Json& symptom) {
  const Json& difference = symptom.at("difference");
  if (difference.is_null()) return nullptr;
  const Json& errors = difference.at("errors");
  const auto figure = [&](const char* name) {
    return fmt::format("{:.3g}", errors.at(name).get<double>());
  };
  const bool has_elements = symptom.at("kind") != "metadata";
  return {{"place",
           has_elements ? "at " + to_text(difference.at("worst")) : text_of(symptom["signature"])},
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

}  // namespace

std::string title_of(const Json& result) {
  return fmt::format("[{}] {} {}{}", compiler_of(result), ops_in_words(result),
                     symptom_of(result.at("symptom")), trigger_of(result));
}

Json common_fields(const Json& result) {
  const Json& symptom = result.at("symptom");
  const auto size = [&](const char* when) {
    if (is_source(result)) return counted(result.at(when).at("lines"), "line");
    return counted(result.at(when).at("ops"), "op") + " and " +
           counted(result[when].at("elements"), "element");
  };
  const auto texts = [&](const char* list) {
    Json items = Json::array();
    for (const auto& item : result.at(list)) items.push_back(item.at("text"));
    return items;
  };
  Json fields = {{"title", title_of(result)},
                 {"summary", result.at("message")},
                 {"before", size("before")},
                 {"after", size("after")},
                 {"values", values_of(symptom)},
                 {"conditions", texts("conditions")},
                 {"has_conditions", !result["conditions"].empty()},
                 {"does_not_matter", texts("does_not_matter")},
                 {"has_does_not_matter", !result["does_not_matter"].empty()},
                 {"has_stages", !result.at("stages").empty()},
                 {"unfinished", result.at("status") != "finished"},
                 {"rate", nullptr},
                 {"same", nullptr}};
  for (const char* name :
       {"pytorch", "device", "reproducer", "backward_reproducer", "stages", "subsystem",
        "application", "first_failing_stage", "uses_own_data", "uses_data_file", "notes",
        "sanitizer", "workaround", "kernel", "environment", "companions"}) {
    fields[name] = result.at(name);
  }
  if (symptom.at("failing_runs") != symptom.at("runs")) {
    fields["rate"] =
        fmt::format("{} of {} runs", to_text(symptom["failing_runs"]), to_text(symptom["runs"]));
  }
  if (const Json& same = result.at("dynamo_says_same"); same.is_boolean()) {
    fields["same"] = same == true ? "True" : "False";
  }
  return fields;
}

}  // namespace torch_reduce
