#include "report/markdown_report.h"

#include <fmt/format.h>

#include <map>

#include "oracles/backend.h"
#include "report/markdown.h"
#include "report/phrases.h"
#include "report/privacy.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

// GitHub takes 65,536 characters. These limits add up to less, with room for the prose.
constexpr size_t kLongestText = 400;
constexpr size_t kMostListItems = 16;

struct CodeField {
  const char* language;
  size_t limit;
  bool is_run;  // Whoever reads it will run it, so no word in it may change.
};

void make_safe(Json& field, const std::string& name, const std::vector<Redaction>& redactions) {
  static const std::map<std::string, CodeField> code_fields = {
      {"reproducer", {"python", 12'000, true}},  {"backward_reproducer", {"python", 4'000, true}},
      {"kernel_code", {"python", 4'000, false}}, {"diff", {"diff", 4'000, false}},
      {"kernel", {"python", 6'000, false}},      {"environment", {"", 10'000, false}},
      {"findings", {"", 4'000, false}},          {"error_log", {"", 1'000, false}},
      {"cpp_reproducer", {"cpp", 4'000, true}}};
  if (field.is_array() && field.size() > kMostListItems) {
    field.erase(field.begin() + kMostListItems, field.end());
  }
  if (field.is_structured()) {
    for (const auto& [key, item] : field.items()) make_safe(item, key, redactions);
  }
  if (!field.is_string() || field.get_ref<const std::string&>().empty()) return;
  const std::string text = field;
  if (const auto code = code_fields.find(name); code != code_fields.end()) {
    const auto [language, limit, is_run] = code->second;
    field = markdown_code(shortened(is_run ? text : printable(anonymised(text, redactions)), limit,
                                    "\n... (cut short)"),
                          language);
  } else {
    field = markdown_text(shortened(anonymised(text, redactions), kLongestText));
  }
}

/// An edit, or a part that stays uncompiled, is told in the words of the user's own source.
Json impersonal_workarounds(const Json& result) {
  Json changes = Json::array();
  for (const auto& each : result.at("ways_out")) {
    if (each.at("kind") == "setting" || each["kind"] == "option")
      changes.push_back(each.at("change"));
  }
  return changes;
}

/// The run's own notes are for the user, and quote whatever their program has said.
std::vector<std::string> notes_for_maintainers(const Json& result) {
  std::vector<std::string> notes = needs_of(result);
  std::vector<std::string> libraries;
  for (const auto& [name, version] :
       result.value("libraries", std::map<std::string, std::string>{})) {
    libraries.push_back(version.empty() ? name : fmt::format("{} {}", name, version));
  }
  if (!libraries.empty()) notes.push_back("The reproducer needs " + in_words(libraries) + ".");
  if (result.at("verified") == false) {
    notes.emplace_back("The reproducer did not fail by itself in a fresh process.");
  }
  return notes;
}

}  // namespace

std::string markdown_report(const Json& result, const Installation& installation) {
  Json fields = common_fields(result);
  const Json& symptom = result.at("symptom");
  fields["error_log"] = symptom.at("difference").is_null() ? symptom.at("message") : Json();
  fields["is_torch_compile"] = Backend::named(result.at("backend")).uses_dynamo;
  fields["workarounds"] = impersonal_workarounds(result);
  fields["has_workarounds"] = !fields["workarounds"].empty();
  fields["has_details"] = fields["has_conditions"] == true || fields["has_stages"] == true ||
                          !fields["idle_factors"].get<std::string>().empty() ||
                          fields["has_workarounds"] == true;
  fields["notes"] = notes_for_maintainers(result);
  make_safe(fields, "", result.at("redactions"));
  return installation.render("report.md.mustache", fields);
}

}  // namespace torch_reduce
