// A toy form goes through the whole pipeline: checkpoint, resume, search, verify and explain.

#include "driver/pipeline.h"

#include "report/reports.h"
#include "tests/unit/fixture.h"
#include "tests/unit/word_form.h"

namespace torch_reduce::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

struct WordState {
  search::Failing<std::string> failing;
};

class WordRoute : public Route<WordState> {
 public:
  explicit WordRoute(const Monitor& monitor) : checker_(1, monitor.stop()) {}

  std::string pytorch() override { return "none"; }
  WordState first() override { return {{"(subordinate"}}; }
  [[nodiscard]] Json save(const WordState& state) const override {
    return {{"form", "word"}, {"test_case", state.failing.test_case}};
  }
  WordState restore(const Json& saved, const RunFolder& /*folder*/) override {
    return {{saved.at("test_case"), saved.at("symptom")}};
  }
  search::Checker& checker() override { return checker_; }
  Outcome recheck(const WordState& state) override { return oracle(state.failing.test_case); }
  void search(const WordState& start, const Events& events) override {
    events.on_better(start);
    search::WordEngine(
        checker_, {oracle},
        {.on_smaller = [&](auto& failing, auto&) { events.on_better({failing}); },
         .on_undecided = [&](auto& outcome) { events.on_unchecked(outcome.message); }})
        .reduce(start.failing, search::kWordPasses);
  }
  Reproducer write(const WordState& state, const fs::path& folder, bool /*is_final*/) override {
    write_file(folder / "repro.py", state.failing.test_case);
    return {.text = state.failing.test_case, .symptom = state.failing.symptom, .lines_before = 1};
  }
  Outcome run_afresh(const WordState& state) override {
    if (state.failing.test_case.size() < shortest_that_fails_afresh) return {};
    return {Verdict::mismatch, {Symptom::of({.type = "AssertionError", .is_check = true})}};
  }
  void explain(const WordState& state, Explanation& explanation,
               const OnCause& /*on_cause*/) override {
    explanation.first_failing_stage = "vowels of " + state.failing.test_case;
  }

  bool has_jobs_to_spare(const WordState& /*state*/) override { return explains_ahead; }

  bool explains_ahead = false;
  std::function<Outcome(const std::string&)> oracle = search::fails_with_two_vowels;
  size_t shortest_that_fails_afresh = 0;

 private:
  search::Checker checker_;
};

class Pipelines : public ::testing::Test {
 protected:
  Reduction run(const std::function<void(WordRoute&)>& prepare = {}, bool resumes = false) {
    stop = {};
    Monitor& clock = monitor.emplace(Options{.stop = stop.get_token()});
    WordRoute route(clock);
    if (prepare) prepare(route);
    RunFolder folder(path);
    const Reporter reporter{
        [] {
          return Json{{"options", {}}, {"check", InitialCheck{}}, {"checks", 0}, {"seconds", 0}};
        },
        [&](const Reduction& so_far, const fs::path& staging) {
          const Findings findings{
              .check = {.target = {"inductor"}}, .reduction = so_far, .log = clock.log()};
          write_results(to_result(findings), staging, Installation::find());
        }};
    Reduction result =
        Pipeline(route, folder, clock, reporter).run(resumes ? folder.resume() : Json(), true);
    checks = route.checker().count();
    return result;
  }

  TemporaryFolder scratch{fs::temp_directory_path()};
  fs::path path = scratch.path() / "reduced";
  std::stop_source stop;
  std::optional<Monitor> monitor;
  int64_t checks = 0;
};

TEST_F(Pipelines, TakeANewFormToAVerifiedAndExplainedReproducer) {
  const Reduction result = run();
  EXPECT_EQ(read_file(path / "repro.py"), "(ae");
  EXPECT_EQ(read_result(path).at("verified"), true);
  EXPECT_THAT(read_file(path / "report.md"), HasSubstr("(ae"));
  EXPECT_EQ(result.explanation.first_failing_stage, "vowels of (ae");
}

TEST_F(Pipelines, LeaveTheBestSoFarAndResumeFromIt) {
  run([&](WordRoute& route) {
    route.oracle = [&](const std::string& word) {
      if (word.size() == 6) stop.request_stop();
      return search::fails_with_two_vowels(word);
    };
  });
  EXPECT_EQ(monitor.value().status(), Status::interrupted);
  EXPECT_THAT(read_file(path / "repro.py").size(), ::testing::AnyOf(6, 7));
  EXPECT_TRUE(read_result(path).at("verified").is_null());

  run({}, /*resumes=*/true);
  EXPECT_EQ(read_file(path / "repro.py"), "(ae");
  run({}, /*resumes=*/true);
  EXPECT_EQ(checks, 0) << "the journal has them all";
}

TEST_F(Pipelines, ResumeOnlyWithTheSameFault) {
  run();
  const auto answering = [](const Outcome& outcome) {
    return [outcome](WordRoute& route) { route.oracle = [outcome](auto&) { return outcome; }; };
  };
  EXPECT_TRUE(run(answering({}), /*resumes=*/true).gone);
  EXPECT_THROW(run(answering({Verdict::mismatch, {{Kind::hang}}}), /*resumes=*/true), Error);
  EXPECT_EQ(read_file(path / "repro.py"), "(ae");
}

TEST_F(Pipelines, StepBackToWhatFailsInAFreshProcess) {
  const Reduction result = run([](WordRoute& route) { route.shortest_that_fails_afresh = 5; });
  EXPECT_EQ(read_file(path / "repro.py").size(), 6);
  EXPECT_EQ(read_result(path).at("verified"), true);
  EXPECT_THAT(result.notes, Contains(HasSubstr("this one is kept")));

  run([](WordRoute& route) { route.shortest_that_fails_afresh = 99; });
  EXPECT_EQ(read_file(path / "repro.py"), "(ae");
  EXPECT_EQ(read_result(path).at("verified"), false);
}

TEST_F(Pipelines, ExplainWhatIsKeptAlsoIfTheyBeganWithASmallerOne) {
  for (const size_t shortest : {0, 5}) {
    const Reduction result = run([&](WordRoute& route) {
      route.explains_ahead = true;
      route.shortest_that_fails_afresh = shortest;
    });
    EXPECT_EQ(result.explanation.first_failing_stage, "vowels of " + read_file(path / "repro.py"));
  }
}

TEST_F(Pipelines, KeepOurOwnErrorsOutOfTheNotes) {
  run([](WordRoute& route) {
    route.oracle = [](const std::string& word) {
      return word.size() > 4 ? search::fails_with_two_vowels(word)
                             : Outcome{Verdict::tool_failure, {}, "a bug"};
    };
  });
  const Json notes = read_result(path).at("notes");
  ASSERT_EQ(notes.size(), 1);
  EXPECT_THAT(notes[0].get<std::string>(), ::testing::Not(HasSubstr("a bug")));
  EXPECT_THAT(read_file(path / kLogFile), HasSubstr("a bug"));
}

}  // namespace
}  // namespace torch_reduce::testing
