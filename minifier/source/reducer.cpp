#include "minifier/source/reducer.h"

namespace torch_reduce {
namespace {

constexpr int kMostInlinings = 12;
/// Beyond that, a reproducer with an import of a library is the more useful one.
constexpr int64_t kMostLinesWithoutLibrary = 60;
/// A stopped run leaves the last reproducer, but each costs a compile or two.
constexpr double kShareWorthShipping = 0.8;

auto rank_of(const SourceReproducer& reproducer) {
  const SourceSize& size = reproducer.source.size;
  return std::tuple(!reproducer.fails_by_itself, size.lines > kMostLinesWithoutLibrary,
                    size.lines <= kMostLinesWithoutLibrary && !reproducer.source.libraries.empty(),
                    size.lines, size);
}

std::string why_not(const Outcome& outcome) {
  if (!outcome.symptoms.empty()) return "it fails in another way: " + outcome.symptoms[0].message;
  return outcome.message.empty() ? "it does not fail" : outcome.message;
}

}  // namespace

SourceReducer::SourceReducer(SourceOracle& oracle, search::Checker& checker,
                             const std::stop_token& stop, SourceEvents events)
    : oracle_(oracle),
      checker_(checker),
      stop_(stop),
      events_(std::move(events)),
      passes_(oracle, stop, events_.on_failure),
      form_{&oracle, &passes_} {}

FailingSource first_with_fault(const std::vector<Source>& starts, const Symptom& of_command,
                               SourceOracle& oracle, search::Checker& checker) {
  std::string reason = "the command runs no test";
  for (const Source& start : starts) {
    const Outcome outcome =
        checker.start(SourceForm{&oracle}.check_of(start, of_command)).outcome.get();
    if (const Symptom* symptom = outcome.find(of_command, Precision::as_source))
      return {start, *symptom};
    reason = why_not(outcome);
  }
  throw Error(reason);
}

std::vector<Source> SourceReducer::sources(const auto& question) {
  try {
    return oracle_.ask(question, stop_);
  } catch (const Error& problem) {
    events_.on_failure(problem.what());
    return {};
  }
}

std::optional<FailingSource> SourceReducer::first_of(const std::vector<Source>& candidates,
                                                     const Symptom& wanted) {
  // The first nearly always serves, so the others are not begun beside it.
  for (const Source& candidate : candidates) {
    const Outcome outcome =
        checker_.start(SourceForm{&oracle_}.check_of(candidate, wanted)).outcome.get();
    if (const Symptom* symptom = outcome.find(wanted)) return FailingSource{candidate, *symptom};
    if (!outcome.is_decided()) events_.on_failure(outcome.message);
  }
  return std::nullopt;
}

FailingSource SourceReducer::marked(FailingSource best) {
  if (best.test_case.is_marked || ends_program(best.symptom.kind)) return best;
  const question::Mark mark{
      {best.test_case.text, best.symptom, oracle_.fault_lines(best.test_case)}};
  auto found = first_of(sources(mark), best.symptom);
  if (found) events_.on_test_case(*found);
  return std::move(found).value_or(std::move(best));
}

FailingSource SourceReducer::shrunk(FailingSource best) {
  using Engine = search::Engine<SourceForm>;
  const Engine::Events events{
      .on_pass = [&](const Engine::Pass&) { events_.on_phase("reducing"); },
      .on_smaller =
          [&](const FailingSource& smaller, const Engine::Pass&) {
            events_.on_test_case(smaller);
            const int64_t lines = smaller.test_case.size.lines;
            if (double(lines) <= kShareWorthShipping * double(lines_at_shipping_)) ship(smaller);
          },
      .on_undecided = [&](const Outcome& outcome) { events_.on_failure(outcome.message); }};
  best = Engine(checker_, form_, events).reduce(std::move(best), passes_.all());
  // In a large program, what differs may lie where no expression reaches it.
  if (auto again = marked(best); again.test_case.is_marked && !best.test_case.is_marked) {
    return Engine(checker_, form_, events).reduce(std::move(again), passes_.all());
  }
  return best;
}

void SourceReducer::ship(const FailingSource& best) {
  events_.on_phase("adding the check");
  const auto& [program, symptom] = best;
  lines_at_shipping_ = program.size.lines;
  auto candidates = sources(question::Reproducers{{program.text, symptom}});
  for (Source& candidate : candidates) candidate.checks_itself = !ends_program(symptom.kind);
  SourceReproducer reproducer;
  if (const auto found = first_of(candidates, symptom)) {
    reproducer = {found->test_case, found->symptom, true};
  } else {
    reproducer = {oracle_.ask(question::Printing{{program.text}}, stop_), symptom, false};
  }
  if (shipped_ && rank_of(*shipped_) <= rank_of(reproducer)) return;
  shipped_ = reproducer;
  events_.on_reproducer(reproducer);
}

void SourceReducer::reduce(FailingSource best, std::optional<SourceReproducer> shipped) {
  shipped_ = std::move(shipped);
  lines_at_shipping_ = best.test_case.size.lines;
  events_.on_phase("marking what differs");
  best = marked(std::move(best));
  if (!shipped_) ship(best);
  for (int inlinings = 0;; ++inlinings) {
    best = shrunk(std::move(best));
    ship(best);
    if (best.test_case.libraries.empty() || inlinings == kMostInlinings) return;
    events_.on_phase("inlining a library");
    auto longer = first_of(sources(question::Inline{{best.test_case.text}}), best.symptom);
    if (!longer) return;
    best = std::move(*longer);
    events_.on_test_case(best);
  }
}

}  // namespace torch_reduce
