// The order, the budget and the ranking of ways out, with ideas that are only names.

#include "minifier/ways_out/way_search.h"

#include <gmock/gmock.h>

#include <set>

namespace torch_reduce {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class WaySearching : public ::testing::Test {
 protected:
  /// An idea whose name starts with "+" cures the reproducer.
  Idea& add(const std::string& name) {
    const auto run = [this, name](const std::stop_token&) {
      const std::scoped_lock lock(mutex_);
      screened.insert(name);
      return name.starts_with('+') ? Outcome{} : Outcome{Verdict::mismatch, {Symptom{}}};
    };
    return ideas_.emplace_back(Idea{{.change = name}, {name, run}});
  }

  /// The changes that were found, the best first.
  std::vector<std::string> search(int jobs = 1) {
    search::Checker checker(jobs, {});
    found = {.speeds = {.compiled = 1, .eager = 2}};
    const Prover prove = [&](size_t idea, int variant) -> std::optional<Attempt> {
      const auto& variants = on_program[ideas_[idea].way.change];
      if (variant >= std::ssize(variants)) return std::nullopt;
      Attempt attempt = variants[variant];
      attempt.way.change = ideas_[idea].way.change;
      attempt.way.proven_on = WayOut::Proof::command;
      return attempt;
    };
    search_ways_out(ideas_, {}, checker, prove, found);
    std::vector<std::string> changes;
    changes.reserve(found.ways.size());
    for (const WayOut& way : found.ways) changes.push_back(way.change);
    return changes;
  }

  static Attempt cure(double seconds, double eager = 2) {
    return {.way = {.seconds = seconds}, .eager_seconds = eager};
  }

  std::map<std::string, std::vector<Attempt>> on_program;
  std::set<std::string> screened;
  WaysFound found;

 private:
  std::vector<Idea> ideas_;
  std::mutex mutex_;
};

TEST_F(WaySearching, EndsWithACureThatCostsNothing) {
  for (const char* name : {"a", "+b", "+c"}) add(name);
  on_program = {{"+b", {cure(1.1)}}, {"+c", {cure(0.1)}}};
  EXPECT_THAT(search(), ElementsAre("+b"));
  EXPECT_THAT(found.tried, ElementsAre("a: the fault stays"));
  EXPECT_THAT(screened, ElementsAre("+b", "a"));
  EXPECT_EQ(found.runs, 1);
  EXPECT_THAT(search(/*jobs=*/4), ElementsAre("+b"));
}

TEST_F(WaySearching, ASlowCureGetsOneRivalOfAnotherFamily) {
  add("+slow").family = "break";
  add("+alike").family = "break";
  add("+fast");
  add("+fastest");
  on_program = {{"+slow", {cure(3)}}, {"+fast", {cure(1.5)}}, {"+fastest", {cure(1)}}};
  EXPECT_THAT(search(), ElementsAre("+fast", "+slow"));
  EXPECT_FALSE(screened.contains("+alike"));
}

TEST_F(WaySearching, WithinTheNoiseTheSmallerChangeWins) {
  add("+small");
  add("+large");
  // Eager code took half as long again in the second run, so a third is no difference.
  on_program = {{"+small", {cure(4)}}, {"+large", {cure(3, /*eager=*/3)}}};
  EXPECT_THAT(search(), ElementsAre("+small", "+large"));
}

TEST_F(WaySearching, AGroupThatDoesNotHelpSparesItsMembers) {
  add("all").is_group = true;
  add("one").group = 0;
  add("+others").is_group = true;
  add("+two").group = 2;
  on_program = {{"+others", {cure(1)}}, {"+two", {cure(1)}}};
  EXPECT_THAT(search(/*jobs=*/4), ElementsAre("+two"));
  EXPECT_FALSE(screened.contains("one"));
}

TEST_F(WaySearching, WhatFailsOnTheProgramIsNoWayOut) {
  for (const char* name : {"+unsound", "+nowhere", "+wider"}) add(name);
  on_program = {{"+unsound", {{.flaw = "nothing is compiled"}, cure(1)}},
                {"+wider", {{.flaw = "it still fails", .fault_stays = true}, cure(1)}}};
  EXPECT_THAT(search(), ElementsAre("+wider", "+nowhere"));
  EXPECT_EQ(found.ways[1].proven_on, WayOut::Proof::reproducer);
  EXPECT_THAT(found.tried, ElementsAre(HasSubstr("nothing is compiled"), HasSubstr("still fails")));
}

}  // namespace
}  // namespace torch_reduce
