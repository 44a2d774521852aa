#include "report/run_folder.h"

#include "support/json.h"
#include "tests/unit/fixture.h"

namespace torch_reduce::testing {
namespace {

class RunFolders : public GraphTest {
 protected:
  void publish(const std::string& text, const std::vector<std::string>& names) {
    RunFolder(path).publish_run({{"source", text}}, {}, [&](const fs::path& staging) {
      for (const auto& name : names) write_file(staging / name, text);
    });
  }

  fs::path path = folder.path() / "reduced";
};

TEST_F(RunFolders, WhatWasCutOffHalfWayIsFinishedByTheNextRun) {
  publish("first", {"data.pt", "repro.py"});
  // A folder in its place ends the move before this file, as a kill would.
  fs::create_directory(path / "report.md");
  EXPECT_THROW(publish("second", {"inputs.pt", "report.md", "repro.py"}), fs::filesystem_error);
  ASSERT_EQ(read_file(path / "repro.py"), "first");
  fs::remove(path / "report.md");

  EXPECT_EQ(RunFolder(path).load_state().at("source"), "second");
  EXPECT_EQ(read_file(path / "repro.py"), "second");
  EXPECT_EQ(read_file(path / "inputs.pt"), "second");
  EXPECT_FALSE(fs::exists(path / "data.pt"));
}

TEST_F(RunFolders, ARunThatCannotWriteItsOwnFilesLeavesTheEarlierOnes) {
  publish("first", {"repro.py"});
  EXPECT_THROW(publish("second", {"repro.py", "no/such/folder"}), Error);
  EXPECT_EQ(RunFolder(path).load_state().at("source"), "first");
  EXPECT_EQ(read_file(path / "repro.py"), "first");
}

}  // namespace
}  // namespace torch_reduce::testing
