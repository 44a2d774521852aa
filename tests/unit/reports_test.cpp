#include <gmock/gmock.h>

#include "report/findings.h"
#include "report/markdown_report.h"
#include "report/phrases.h"
#include "report/reports.h"
#include "report/summary.h"
#include "support/json.h"
#include "support/text.h"
#include "tests/unit/fixture.h"

namespace torch_reduce::testing {
namespace {

Condition condition(const std::string& factor, const std::string& when, int64_t passing_size = 0) {
  return {factor, factor, factor + " matters", true, {{"", Trial::Result::passes, 0, passing_size}},
          when};
}

class Reports : public GraphTest {
 protected:
  Reports() {
    findings.status = Status::finished;
    findings.check.target.backend = "inductor";
    findings.check.device = "cpu";
    findings.reduction.reproducer = {.text = "import torch\n",
                                     .symptom = {.message = "it is wrong"},
                                     .graph = graph("return x.exp()", {"f32[3]"})};
    findings.reduction.explanation.first_failing_stage = "inductor";
  }

  Graph& reduced() { return findings.reduction.reproducer.value().graph.value(); }
  Json result() { return to_result(findings); }
  std::string title_with(std::vector<Condition> conditions) {
    findings.reduction.explanation.conditions = std::move(conditions);
    return title_of(result());
  }
  void locate_in(const std::string& source, int line) {
    write_file(folder.path() / "train.py", source);
    for (Call& call : reduced().calls) call.origin = {};
    findings.check.location = Place{.file = folder.path() / "train.py", .line = line};
  }

  Findings findings;
};

TEST_F(Reports, TheTitleNamesTheComponentAndTheFirstTrigger) {
  const auto vague = condition("size", "");
  EXPECT_EQ(title_with({vague, condition("size", "n % 4 != 0"), condition("dtype", "it is half")}),
            "[inductor, cpu] exp gives wrong values when n % 4 != 0");
  findings.reduction.explanation.culprit = {.layer = Layer::dynamo};
  EXPECT_EQ(title_with({vague}), "[dynamo, cpu] exp gives wrong values");
}

TEST_F(Reports, AFallbackThatHidesAFaultIsNotItsCause) {
  Explanation& explanation = findings.reduction.explanation;
  explanation.subsystem = "lowerings";
  explanation.application = "view";
  explanation.stages = {{"inductor", Trial::Result::fails}};
  const auto summary = summary_of(result(), "reduced");
  EXPECT_THAT(summary, HasSubstr("trigger     none was found\nstage       Inductor\n"));
}

TEST_F(Reports, TheSummaryKeepsWhatMattersInTwelveLines) {
  locate_in("y = x.exp()\n", 1);
  findings.status = Status::time_limit;
  findings.reduction.reproducer.value().symptom = {.message = "two\nlines", .is_rounding = true};
  for (const auto* factor : {"argument", "size", "layout", "dtype"}) {
    findings.reduction.explanation.conditions.push_back(condition(factor, "it is so", 8));
    findings.reduction.explanation.conditions.push_back({factor, "idle " + std::string(factor)});
  }
  findings.releases.history = {
      "1..2", {{"1.0", Trial::Result::passes}, {"2.0", Trial::Result::fails}}, true};
  findings.workarounds.ranked = {
      {.change = "set a = 1", .lines = "import b\na = 1\n", .seconds = 0.5}};
  findings.workarounds.speeds = {0.4, 1.5, "one call"};
  for (int notes = 0; notes < 20; ++notes) {
    const auto summary = summary_of(result(), "reduced");
    EXPECT_LE(split(summary, '\n').size(), 12) << summary;
    for (const auto* part :
         {"two lines", "train.py:1", "trigger     argument", "stage       Inductor", "came in 2.0",
          "set a = 1", "time limit", "reduced/repro.py"}) {
      EXPECT_THAT(summary, HasSubstr(part));
    }
    EXPECT_EQ(contains(summary, "more in report.html"), notes > 1) << summary;
    findings.check.notes.push_back("Note " + std::to_string(notes));
  }
}

TEST_F(Reports, TheGuiltyLineIsThatOfTheOpWhichTheExplanationNames) {
  Graph& three = reduced() = graph("return x.exp().softmax(0).sin()", {"f32[3]"});
  for (int i = 0; i < 3; ++i) three.calls.at(i).origin = {"", "train.py", i + 1};
  EXPECT_EQ(result().at("location").at("line"), 3);
  findings.reduction.explanation.conditions = {condition("argument", "softmax is over axis 0")};
  findings.reduction.explanation.conditions[0].call = 1;
  EXPECT_EQ(result().at("location").at("line"), 2);
  findings.reduction.explanation.application = "exp";
  EXPECT_EQ(result().at("location").at("line"), 1);
}

TEST_F(Reports, FactorsThatMakeNoDifferenceShareALine) {
  findings.reduction.explanation.conditions = {
      {"size", "x.size(0)"}, {"size", "x.size(1)"}, {"dtype", "the dtype"}};
  EXPECT_THAT(summary_of(result(), "reduced"), HasSubstr("after a change of sizes or the dtype\n"));
}

TEST_F(Reports, TheUsersSourceIsReadHoweverItWasSaved) {
  for (const std::string source :
       {"#\nif a:\n    b = 'é'\n", "\xEF\xBB\xBF#\r\nif a:\r\n\tb = 'é'", "#\rif a:\r    b = 'é'\r",
        "# -*- coding: latin-1 -*-\nif a:\n    b = '\xE9'\n",
        "# coding=cp1252\nif a:\n    b = '\xE9'"}) {
    locate_in(source, 3);
    const Json lines = result().at("excerpt").at("lines");
    EXPECT_THAT(lines.get<std::vector<std::string>>(),
                ElementsAre(::testing::StartsWith("#"), "if a:", "    b = 'é'"));
  }
  locate_in("too_short()\n", 3);
  EXPECT_TRUE(result().at("excerpt").is_null());
}

TEST_F(Reports, AResumedRunShowsTheSourceAsItWas) {
  locate_in("guilty()\n", 1);
  write_file(folder.path() / "result.json", to_text(result()));
  locate_in("# patched\nguilty()\n", 1);
  findings.earlier_excerpt = saved_excerpt(read_result(folder.path()));
  EXPECT_EQ(result().at("excerpt").at("lines"), Json::array({"guilty()"}));
}

TEST_F(Reports, TriageComesFirstAndTheUsersSourceStaysOut) {
  locate_in("secret_sauce(x)\n", 1);
  findings.workarounds.ranked = {{.change = "clone secret_sauce",
                                  .kind = Workaround::Kind::edit,
                                  .lines = "secret_sauce(x.clone())"}};
  findings.reduction.explanation.conditions = {condition("option", "")};
  findings.reduction.explanation.conditions[0].subject = "emulate_precision_casts";
  const auto report = markdown_report(result(), Installation::find());
  EXPECT_THAT(report, Not(HasSubstr("secret")));
  for (const auto* part : {"import torch", "Expected:", "Actual:", "1 of 1 run",
                           "Stage:** Inductor", "Versions:", "casts`:** makes the fault go away"}) {
    EXPECT_THAT(report.substr(0, report.find("<details>")), HasSubstr(part));
  }
}

}  // namespace
}  // namespace torch_reduce::testing
