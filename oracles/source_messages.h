#pragma once

// The questions for python/torch_reduce/source/service.py. Each is a method there, whose parameters
// are its fields. tests/end_to_end/test_messages.py holds the two sides together.

#include "oracles/serialise.h"
#include "oracles/source.h"
#include "support/json.h"
#include "support/process.h"

#define TORCH_REDUCE_ANSWER(method, Type)         \
  static constexpr const char* kMethod = #method; \
  using Answer = Type;

namespace torch_reduce::question {

/// How one run of a text has ended.
struct RunResult {
  struct Death {
    int status = 0, signal = 0;
    bool timed_out = false;
    NLOHMANN_DEFINE_TYPE_INTRUSIVE(Death, status, signal, timed_out)
  };
  Verdict verdict = Verdict::match;
  std::string message;
  std::vector<std::string> refusals;
  Json fault;  ///< As the watch tells it, or null.
  std::optional<Death> death;
  std::vector<int> lines;  ///< Those that were running at the fault, the outermost first.
  bool is_check = false;   ///< It ends by its own assertion.
  std::optional<double> plain_seconds;  ///< Nothing if it was not compiled.
  int64_t memory = 0;
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(RunResult, verdict, message, refusals, fault, death, lines,
                                 is_check, plain_seconds, memory)
};

/// A text with one change, which tells whether that factor matters.
struct Variation {
  std::string factor, subject, present, change;
  Source source;
  std::optional<int64_t> size;
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Variation, factor, subject, present, change, source, size)
};

struct Gathered {
  std::vector<Source> sources;
  int64_t lines = 0;  ///< Of the user's files.
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Gathered, sources, lines)
};

struct OfText {
  std::string text;
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(OfText, text)
};

struct OfFault {
  std::string text;
  Symptom fault;
  std::vector<int> lines;
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(OfFault, text, fault, lines)
};

// clang-format off
struct Passes : OfText { TORCH_REDUCE_ANSWER(passes, std::vector<std::string>) };
struct Describe : OfText { TORCH_REDUCE_ANSWER(describe, Source) };
struct Inline : OfText { TORCH_REDUCE_ANSWER(inline, std::vector<Source>) };
struct Printing : OfText { TORCH_REDUCE_ANSWER(printing, Source) };
struct Stages : OfText { TORCH_REDUCE_ANSWER(stages, std::vector<Variation>) };
struct Facts : OfText { TORCH_REDUCE_ANSWER(facts, std::vector<std::string>) };
struct Constructs : OfText { TORCH_REDUCE_ANSWER(constructs, std::vector<std::string>) };
struct Versions : OfText { TORCH_REDUCE_ANSWER(versions, Environment) };
struct Mark : OfFault { TORCH_REDUCE_ANSWER(mark, std::vector<Source>) };
struct Reproducers : OfFault { TORCH_REDUCE_ANSWER(reproducers, std::vector<Source>) };
struct ExposureOf : OfFault { TORCH_REDUCE_ANSWER(exposure, Exposure) };
// clang-format on

/// None that would give a condition which the user's own program does not meet.
struct Variations {
  std::string text;
  std::vector<std::string> users_facts;
  TORCH_REDUCE_ANSWER(variations, std::vector<Variation>)
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Variations, text, users_facts)
};

struct TestCase {
  std::string change;  ///< Empty for the failing case.
  std::string text;    ///< A reproducer.
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(TestCase, change, text)
};

/// A module with a test function for each case.
struct AsTests {
  std::vector<TestCase> cases;
  bool keeps_globals = false;
  TORCH_REDUCE_ANSWER(as_tests, std::string)
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(AsTests, cases, keeps_globals)
};

struct Gather {
  std::vector<std::string> words;
  std::string test, backend;
  int64_t calls = 0;
  int rank = 0, ranks = 1;
  TORCH_REDUCE_ANSWER(gather, Gathered)
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Gather, words, test, backend, calls, rank, ranks)
};

/// The labels of one pass's edits.
struct Edits : OfFault {
  std::string name;
  TORCH_REDUCE_ANSWER(edits, std::vector<std::string>)
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Edits, text, fault, lines, name)
};

/// One of the edits that were listed last.
struct Apply {
  size_t index = 0;
  TORCH_REDUCE_ANSWER(apply, std::optional<Source>)
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Apply, index)
};

struct Check {
  std::string text;
  bool checks_itself = false;
  std::string edited_from;
  TORCH_REDUCE_ANSWER(check, RunResult)
  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Check, text, checks_itself, edited_from)
};

}  // namespace torch_reduce::question
