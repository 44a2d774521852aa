#include "report/migrate.h"

#include <gmock/gmock.h>

#include "oracles/scrub.h"
#include "oracles/serialise.h"
#include "support/files.h"

namespace torch_reduce::testing {
namespace {

Symptom migrated(const char* kind, const char* signature, const char* message) {
  Json outcome = {{"symptoms", {{{"kind", kind}, {"signature", signature}, {"message", message}}}}};
  migrate_outcome(outcome);
  return outcome["symptoms"][0];
}

TEST(Migration, AnOldSignatureIsTheSameFaultAsToday) {
  const auto* text = "no buffer buf3 for relu";
  const Symptom today =
      Symptom::of({Raised::Stage::compile, "KeyError", "lower", text, scrub(text, {})});
  const auto* message = "KeyError: no buffer buf3 for relu";
  // As a graph's oracle wrote it, and as that of source did.
  EXPECT_TRUE(same_fault(migrated("exception", "compile KeyError lower no buffer # for #", message),
                         today));
  EXPECT_TRUE(same_fault(
      migrated("exception", "compile KeyError lower KeyError no buffer # for relu", message),
      today));
  EXPECT_FALSE(
      same_fault(migrated("exception", "run KeyError lower no buffer # for #", message), today));
  EXPECT_TRUE(same_fault(migrated("crash", "SIGFPE", ""), Symptom::of_crash("SIGFPE", "")));
  EXPECT_TRUE(same_fault(migrated("metadata", "strides", ""), {Kind::metadata, "strides"}));
}

TEST(Migration, AnOldRunOfTorchScriptKeepsItsCpuFuser) {
  Json saved = Json::parse(read_file(fs::path(SAVED_RUNS) / "format_1/.torch-reduce/run.json"));
  saved["options"]["backend"] = "torchscript";
  migrate_run(saved);
  EXPECT_EQ(saved.at("test_case").at("settings").at(0).at("name"), "cpu_fuser");
}

}  // namespace
}  // namespace torch_reduce::testing
