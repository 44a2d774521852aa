#include "report/reports.h"

#include "report/findings.h"
#include "report/html_report.h"
#include "report/markdown_report.h"
#include "report/privacy.h"
#include "support/error.h"
#include "support/json.h"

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
  // Before 0.2.0, a run did not note them. Those of today are the best guess.
  if (!result.contains("redactions")) result["redactions"] = redactions_for(result, {});
  return result;
}

void write_report_files(const Json& result, const fs::path& folder,
                        const Installation& installation) {
  if (result.value("symptom", Json()).is_null()) throw Error("that run found no fault to report");
  try {
    write_file(folder / "report.md", markdown_report(result, installation));
    write_file(folder / "report.html", html_report(result, installation));
  } catch (const Json::exception& problem) {
    throw Error(std::string("result.json is damaged: ") + problem.what());
  }
}

}  // namespace torch_reduce
