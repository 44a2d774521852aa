#include "report/release_history.h"

#include <fmt/format.h>

#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

std::vector<std::string> versions_that(const ReleaseHistory& history, Trial::Result result) {
  std::vector<std::string> versions;
  for (const auto& trial : history.tried) {
    if (trial.result == result) versions.push_back(trial.version);
  }
  return versions;
}

/// Fills in the releases around each change, and returns a clause for it.
std::vector<std::string> describe_changes(const ReleaseHistory& history, Json& out) {
  std::vector<std::string> clauses;
  const ReleaseTrial* before = nullptr;
  std::vector<std::string> suspects;  // A skipped release may be the one that changed.
  for (const auto& trial : history.tried) {
    suspects.push_back(trial.version);
    if (!trial.is_telling()) continue;
    if (before != nullptr && before->result != trial.result) {
      const bool came = trial.result == Trial::Result::fails;
      out[came ? "last_good" : "last_bad"] = before->version;
      out[came ? "first_bad" : "first_fixed"] = trial.version;
      const auto when = history.is_complete ? "in " + in_words(suspects, "or")
                                            : "in " + trial.version + " or earlier";
      clauses.push_back(fmt::format("{} {} ({} {})", came ? "came" : "fixed", when, before->version,
                                    came ? "is fine" : "fails"));
    }
    before = &trial;
    suspects.clear();
  }
  if (!clauses.empty() && before->result == Trial::Result::fails &&
      out["first_bad"] != before->version) {
    clauses.push_back("still there in " + before->version);
  }
  return clauses;
}

std::string without_change(const ReleaseHistory& history) {
  const auto failing = versions_that(history, Trial::Result::fails);
  const auto passing = versions_that(history, Trial::Result::passes);
  if (!failing.empty()) return "fails on all that were tried: " + in_words(failing);
  if (!passing.empty()) return "passes on all that were tried: " + in_words(passing);
  return "no release could be checked";
}

}  // namespace

void to_json(Json& out, const ReleaseHistory& history) {
  out = {{"range", history.range}, {"tried", Json::array()}, {"last_good", nullptr},
         {"first_bad", nullptr},   {"last_bad", nullptr},    {"first_fixed", nullptr}};
  auto clauses = describe_changes(history, out);
  if (clauses.empty()) clauses.push_back(without_change(history));
  for (const auto& [result, remark] : {std::pair{Trial::Result::invalid, "cannot run it"},
                                       {Trial::Result::other_fault, "another fault"}}) {
    if (const auto skipped = versions_that(history, result); !skipped.empty()) {
      clauses.push_back(fmt::format("skipped {} ({})", in_words(skipped), remark));
    }
  }
  out["text"] = join(clauses, "; ");
  for (const auto& trial : history.tried) {
    const auto* result = trial.result == Trial::Result::fails ? "fails" : "passes";
    out["tried"].push_back({{"version", trial.version},
                            {"result", trial.is_telling() ? result : "skipped"},
                            {"reason", trial.reason}});
  }
}

}  // namespace torch_reduce
