#include "report/batch_index.h"

#include <algorithm>
#include <set>

#include "oracles/serialise.h"
#include "report/findings.h"
#include "report/markdown.h"
#include "report/phrases.h"
#include "support/json.h"

namespace torch_reduce {
namespace {

using Group = std::vector<const BatchEntry*>;

/// Sizes, values and the order of independent calls depend on where a reduction started, so two
/// programs count as one if they have the same ops.
std::multiset<std::string> ops_of(const Json& result) {
  std::multiset<std::string> ops;
  for (const auto& op : result.at("program").at("ops")) ops.insert(op.at("op").get<std::string>());
  return ops;
}

bool belong_together(const Json& first, const Json& second) {
  const auto same = [&](const char* field) {
    return first.at(Json::json_pointer(field)) == second.at(Json::json_pointer(field));
  };
  // Source, and a program that is too large to list its ops, go by their text.
  return ops_of(first) == ops_of(second) && (!ops_of(first).empty() || same("/reproducer")) &&
         same("/device") &&
         fs::path(first.at("backend")).filename() == fs::path(second.at("backend")).filename() &&
         same_fault(first.at("symptom"), second.at("symptom"));
}

Json describe(const Group& group) {
  const BatchEntry& smallest = *std::ranges::min(group, {}, [](const BatchEntry* entry) {
    return std::pair{entry->result.at("verified") != true,
                     entry->result.at("after").at("elements")};
  });
  Json sources = Json::array();
  for (const auto* entry : group) sources.push_back(entry->source);
  return {{"title", title_of(smallest.result)},
          {"kind", smallest.result.at("symptom").at("kind")},
          {"ops", ops_of(smallest.result)},
          {"folder", smallest.folder},
          {"reproducer", smallest.result.at("reproducer")},
          {"sources", sources}};
}

}  // namespace

Json batch_index(const std::vector<BatchEntry>& entries, const std::string& status) {
  Json index = {
      {"format", kFormat},
      {"status", status},
      {"counts", {{"mismatch", 0}, {"noise", 0}, {"match", 0}, {"error", 0}, {"pending", 0}}},
      {"groups", Json::array()},
      {"models", Json::array()}};
  std::vector<Group> groups;
  for (const auto& entry : entries) {
    Json model = {{"source", entry.source},
                  {"folder", entry.folder},
                  {"group", nullptr},
                  {"verdict", entry.error.empty() ? "pending" : "error"},
                  {"message", entry.error}};
    if (!entry.result.is_null()) {
      model.update(
          {{"verdict", entry.result.at("verdict")}, {"message", entry.result.at("message")}});
    }
    if (model["verdict"] == "mismatch") {
      auto group = std::ranges::find_if(groups, [&](const Group& known) {
        return belong_together(known[0]->result, entry.result);
      });
      if (group == groups.end()) group = groups.emplace(group);
      group->push_back(&entry);
      model["group"] = group - groups.begin();
    }
    Json& count = index["counts"].at(model["verdict"].get<std::string>());
    count = count.get<int>() + 1;
    index["models"].push_back(std::move(model));
  }
  std::ranges::transform(groups, std::back_inserter(index["groups"]), describe);
  return index;
}

std::string batch_index_markdown(const Json& index, const Installation& installation) {
  const auto escape = [](Json& field) { field = markdown_text(field.get<std::string>()); };
  Json fields = index;
  fields["faults"] = index.at("groups").size();
  for (auto& group : fields["groups"]) {
    escape(group["title"]);
    for (auto& source : group["sources"]) escape(source);
    group["reproducer"] = markdown_code(group["reproducer"].get<std::string>(), "python");
  }
  for (auto& model : fields["models"]) {
    escape(model["source"]);
    escape(model["message"]);
  }
  return installation.render("index.md.mustache", fields);
}

}  // namespace torch_reduce
