#include "driver/result.h"

#include "report/summary.h"
#include "support/json.h"

namespace torch_reduce {

Result result_from(const Findings& findings, const fs::path& folder) {
  const Json json = to_result(findings);
  const auto text = [](const Json& field) {
    return field.is_string() ? field.get<std::string>() : "";
  };
  const auto size = [](const Json& field) {
    const Json lines = field.value("lines", Json());
    return Size{field.at("ops"), field.at("elements"), lines.is_null() ? 0 : lines.get<int64_t>()};
  };
  Result result{.status = json.at("status"),
                .verdict = text(json.at("verdict")),
                .kind = json.at("symptom").is_null() ? "" : text(json["symptom"].at("kind")),
                .message = json.at("message"),
                .before = size(json.at("before")),
                .after = size(json.at("after")),
                .checks = json.at("checks"),
                .seconds = json.at("seconds"),
                .first_failing_stage = text(json.at("first_failing_stage")),
                .notes = json.at("notes"),
                .json = to_text(json, 2),
                .summary = summary_of(json, folder)};
  if (findings.reduction.reproducer) result.reproducer = folder / "repro.py";
  if (std::ranges::any_of(findings.workarounds.ranked, &Workaround::in_patch)) {
    result.patch = folder / "workaround.patch";
  }
  for (const auto& condition : json.at("conditions")) {
    result.conditions.push_back({condition.at("factor"), condition.at("text")});
  }
  for (const auto& each : json.at("ways_out")) {
    result.ways_out.push_back({each.at("change"), each.at("lines"), each.at("proven_on")});
  }
  return result;
}

}  // namespace torch_reduce
