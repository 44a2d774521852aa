#include "report/migrate.h"

#include <fmt/format.h>

#include "graph/serialise.h"
#include "oracles/scrub.h"
#include "oracles/serialise.h"
#include "report/findings.h"
#include "report/privacy.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// One string, the signature, held the signal, the aspect, or "STAGE TYPE PLACE WORDS...".
void migrate_symptom(Json& symptom) {
  if (symptom.is_null() || symptom.contains("aspect")) return;
  const std::string signature = symptom.at("signature");
  const std::string message = symptom.at("message");
  symptom.update({{"aspect", ""}, {"exit", ""}, {"raised", nullptr}});
  if (symptom.at("kind") != "exception") {
    symptom[symptom["kind"] == "crash" ? "exit" : "aspect"] = signature;
    return;
  }
  const size_t colon = message.find(':');
  Raised raised{.type = message.substr(0, colon)};
  if (colon != std::string::npos) raised.text = message.substr(std::min(colon + 2, message.size()));
  raised.words = scrub(raised.text, {});
  const auto parts = split(signature, ' ');
  const auto count = std::ssize(split(raised.words, ' '));
  const bool is_whole = std::ssize(parts) >= 3 + count;
  if (is_whole) raised.words = join({parts.end() - count, parts.end()}, " ");
  if (parts.size() >= 3) raised.place = parts[2];
  symptom["raised"] = raised;
  if (parts.size() >= 3) symptom["raised"]["stage"] = parts[0];
}

void migrate_graph_run(Json& saved) {
  // That backend always ran the CPU fuser.
  if (saved.at("options").at("backend") == "torchscript") {
    for (const char* name : {"program", "original"}) {
      if (!saved.at(name).is_object()) continue;
      Graph graph = saved[name];
      graph.settings.push_back({Setting::Scope::argument, "cpu_fuser", "True"});
      saved[name] = graph;
    }
  }
  const Json& before = saved.at("before");
  saved["form"] = "graph";
  // In the place of the user's call, a graph on its tensors was kept, if there was a small one.
  saved["users_call"] = {
      {"graph", saved.at(saved.at("changed_tensors") == true ? "original" : "program")}};
  saved["check"] =
      InitialCheck{.input = saved.at("source"),
                   .device = saved.at("options").at("device"),
                   .size = {before.at(0), before.at(1)},
                   .compared = saved.value("compared", Compared{}),
                   .location = saved.value("location", Json()).get<std::optional<Place>>(),
                   .notes = saved.at("notes")};
}

void migrate_source_run(Json& saved) {
  Json check = saved.at("findings");
  check["notes"] = Json::array();
  Json reproducer = saved.at("reproducers").back();
  migrate_symptom(reproducer.at("symptom"));
  saved.update({{"check", check},
                {"checks", check.at("checks")},
                {"seconds", check.at("seconds")},
                {"reproducer", reproducer},
                {"users_facts", Json::array()},
                // Its check saw a wrong result elsewhere, and so perhaps as another kind.
                {"is_of_earlier_check", saved.at("symptom").at("kind") != "exception"}});
}

}  // namespace

void migrate_run(Json& saved) {
  if (saved.at("format") == kRunFormat) return;
  if (Json& options = saved.at("options"); options.contains("pythons")) {
    options.update(
        {{"python", options["pythons"]}, {"no_explain", options.at("explain") == false}});
  }
  saved.contains("form") ? migrate_source_run(saved) : migrate_graph_run(saved);
  saved["test_case"] = saved.at("program");
  migrate_symptom(saved.at("symptom"));
  saved["format"] = kRunFormat;
}

void migrate_outcome(Json& outcome) {
  for (Json& symptom : outcome.at("symptoms")) migrate_symptom(symptom);
}

void migrate_result(Json& result) {
  migrate_symptom(result["symptom"]);
  // In the place of workarounds, the first release had the nearest program that passes.
  if (const Json nearest = result["workaround"];
      !result.contains("ways_out") && !nearest.is_null()) {
    result["ways_out"] = std::vector<Workaround>{{.change = nearest.at("change"),
                                                  .kind = Workaround::Kind::edit,
                                                  .lines = nearest.at("code")}};
  }
  // A run did not note them. Those of today are the best guess.
  if (!result.contains("redactions")) result["redactions"] = redactions_for(result, {});
  for (const char* name : {"ways_out", "ways_tried", "backend_files", "reads_variables", "log",
                           "explained_files", "constructs", "rounding"}) {
    result.emplace(name, Json::array());
  }
  for (const char* name : {"speeds", "releases", "excerpt", "location", "project", "failure_ratio",
                           "culprit", "scalar_errors"}) {
    result.emplace(name, nullptr);
  }
  for (const char* name : {"cpp_reproducer", "reference_dtype", "reference_python"}) {
    result.emplace(name, "");
  }
  result.emplace("libraries", Json::object());
}

std::string digest_of_first_batches(std::string_view bytes) {
  return fmt::format("{:016x}", std::hash<std::string_view>{}(bytes));
}

}  // namespace torch_reduce
