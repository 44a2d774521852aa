// The order, the budget and the ranking of workarounds, with candidates that are only names.

#include "followups/workarounds/search.h"

#include <gmock/gmock.h>

#include <set>

namespace torch_reduce {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class WaySearching : public ::testing::Test {
 protected:
  /// A candidate whose name starts with "+" helps the reproducer.
  Candidate& add(const std::string& name) {
    const auto run = [this, name](const std::stop_token&) {
      const std::scoped_lock lock(mutex_);
      screened.insert(name);
      return name.starts_with('+') ? Outcome{} : Outcome{Verdict::mismatch, {Symptom{}}};
    };
    return candidates_.emplace_back(Candidate{{.change = name}, {name, run}});
  }

  /// The changes that were found, the best first.
  std::vector<std::string> search(int jobs = 1) {
    search::Checker checker(jobs, {});
    found = {.speeds = {.compiled = 1, .eager = 2}};
    const Prover prove = [&](size_t candidate, int variant) -> std::optional<Attempt> {
      const auto& variants = on_program[candidates_[candidate].workaround.change];
      if (variant >= std::ssize(variants)) return std::nullopt;
      Attempt attempt = variants[variant];
      attempt.workaround.change = candidates_[candidate].workaround.change;
      attempt.workaround.proven_on = Workaround::Proof::command;
      return attempt;
    };
    search_workarounds(candidates_, {}, checker, prove, found);
    std::vector<std::string> changes;
    changes.reserve(found.ranked.size());
    for (const Workaround& workaround : found.ranked) changes.push_back(workaround.change);
    return changes;
  }

  static Attempt working(double seconds, double eager = 2) {
    return {.workaround = {.seconds = seconds}, .eager_seconds = eager};
  }

  std::map<std::string, std::vector<Attempt>> on_program;
  std::set<std::string> screened;
  Workarounds found;

 private:
  std::vector<Candidate> candidates_;
  std::mutex mutex_;
};

TEST_F(WaySearching, EndsWithACureThatCostsNothing) {
  for (const char* name : {"a", "+b", "+c"}) add(name);
  on_program = {{"+b", {working(1.1)}}, {"+c", {working(0.1)}}};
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
  on_program = {{"+slow", {working(3)}}, {"+fast", {working(1.5)}}, {"+fastest", {working(1)}}};
  EXPECT_THAT(search(), ElementsAre("+fast", "+slow"));
  EXPECT_FALSE(screened.contains("+alike"));
}

TEST_F(WaySearching, WithinTheNoiseTheSmallerChangeWins) {
  add("+small");
  add("+large");
  // Eager code took half as long again in the second run, so a third is no difference.
  on_program = {{"+small", {working(4)}}, {"+large", {working(4.5, /*eager=*/3)}}};
  EXPECT_THAT(search(), ElementsAre("+small", "+large"));
  EXPECT_EQ(found.ranked[1].seconds, 3);
}

TEST_F(WaySearching, AGroupThatDoesNotHelpSparesItsMembers) {
  add("all").is_group = true;
  add("one").group = 0;
  add("+others").is_group = true;
  add("+two").group = 2;
  on_program = {{"+others", {working(1)}}, {"+two", {working(1)}}};
  EXPECT_THAT(search(/*jobs=*/4), ElementsAre("+two"));
  EXPECT_FALSE(screened.contains("one"));
}

TEST_F(WaySearching, WhatFailsOnTheProgramIsNoWorkaround) {
  for (const char* name : {"+unsound", "+nowhere", "+wider"}) add(name);
  on_program = {{"+unsound", {{.flaw = "nothing is compiled"}, working(1)}},
                {"+wider", {{.flaw = "it still fails", .fault_stays = true}, working(1)}}};
  EXPECT_THAT(search(), ElementsAre("+wider", "+nowhere"));
  EXPECT_EQ(found.ranked[1].proven_on, Workaround::Proof::reproducer);
  EXPECT_THAT(found.tried, ElementsAre(HasSubstr("nothing is compiled"), HasSubstr("still fails")));
}

}  // namespace
}  // namespace torch_reduce
