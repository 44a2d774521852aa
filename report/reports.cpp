#include "report/reports.h"

#include "report/findings.h"
#include "report/html_report.h"
#include "report/markdown_report.h"
#include "report/migrate.h"
#include "support/error.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {

Json read_result(const fs::path& folder) {
  const auto file = folder / "result.json";
  if (!fs::exists(file)) {
    throw Error(folder.string() + " is not the folder of a run: it has no result.json");
  }
  auto result = Json::parse(read_file(file), nullptr, false);
  if (!result.is_object()) throw Error(file.string() + " is damaged");
  if (result["format"] != kFormat) {
    throw Error(file.string() + " has a format that this torch-reduce does not know. Upgrade it.");
  }
  migrate_result(result);
  return result;
}

void write_results(const Json& result, const fs::path& folder, const Installation& installation) {
  write_file(folder / "result.json", to_text(result, 2) + "\n");
  if (!result.at("log").empty()) write_file(folder / kLogFile, join(result["log"], "\n") + "\n");
  if (!result.value("reproducer", "").empty()) write_report_files(result, folder, installation);
}

void write_report_files(const Json& result, const fs::path& folder,
                        const Installation& installation) {
  if (result.at("symptom").is_null()) throw Error("that run found no fault to report");
  try {
    write_file(folder / "report.md", markdown_report(result, installation));
    write_file(folder / "report.html", html_report(result, installation));
  } catch (const Json::exception& problem) {
    throw Error(std::string("result.json is damaged: ") + problem.what());
  }
}

}  // namespace torch_reduce
