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

std::vector<Source> SourceReducer::sources(const auto& question,
                                           const SourcePasses::OnFailure& on_failure) {
  try {
    return oracle_.ask(question, stop_);
  } catch (const Error& problem) {
    on_failure(problem.what());
    return {};
  }
}

std::optional<FailingSource> SourceReducer::first_of(const std::vector<Source>& candidates,
                                                     const Symptom& wanted,
                                                     const SourcePasses::OnFailure& on_failure) {
  // The first nearly always serves, so the others are not begun beside it.
  for (const Source& candidate : candidates) {
    const Outcome outcome =
        checker_.start(SourceForm{&oracle_}.check_of(candidate, wanted)).outcome.get();
    if (const Symptom* symptom = outcome.find(wanted)) return FailingSource{candidate, *symptom};
    if (!outcome.is_decided()) on_failure(outcome.message);
  }
  return std::nullopt;
}

FailingSource SourceReducer::marked(FailingSource best) {
  if (best.test_case.is_marked || ends_program(best.symptom.kind)) return best;
  const question::Mark mark{
      {best.test_case.text, best.symptom, oracle_.fault_lines(best.test_case)}};
  auto found = first_of(sources(mark, events_.on_failure), best.symptom, events_.on_failure);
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
      .on_waiting =
          [&] {
            if (shipment_ && shipment_->is_done()) finish_shipping();
          },
      .on_undecided = [&](const Outcome& outcome) { events_.on_failure(outcome.message); }};
  best = Engine(checker_, form_, events).reduce(std::move(best), passes_.all());
  // In a large program, what differs may lie where no expression reaches it.
  if (auto again = marked(best); again.test_case.is_marked && !best.test_case.is_marked) {
    return Engine(checker_, form_, events).reduce(std::move(again), passes_.all());
  }
  return best;
}

SourceReducer::Shipment SourceReducer::with_check(const FailingSource& best) {
  const auto& [program, symptom] = best;
  Shipment shipment;
  const auto note = [&](const std::string& problem) { shipment.failures.push_back(problem); };
  auto candidates = sources(question::Reproducers{{program.text, symptom}}, note);
  for (Source& candidate : candidates) candidate.checks_itself = !ends_program(symptom.kind);
  if (const auto found = first_of(candidates, symptom, note)) {
    shipment.reproducer = {found->test_case, found->symptom, true};
  } else {
    shipment.reproducer = {oracle_.ask(question::Printing{{program.text}}, stop_), symptom, false};
  }
  return shipment;
}

void SourceReducer::ship(const FailingSource& best) {
  finish_shipping();
  lines_at_shipping_ = best.test_case.size.lines;
  shipment_.emplace(stop_, [this, best](const std::stop_token&) { return with_check(best); });
  if (checker_.has_jobs_to_spare(best.symptom)) return;
  events_.on_phase("adding the check");
  finish_shipping();
}

void SourceReducer::finish_shipping() {
  if (!shipment_) return;
  const auto [reproducer, failures] = shipment_->get();
  shipment_.reset();
  std::ranges::for_each(failures, events_.on_failure);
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
    finish_shipping();
    if (best.test_case.libraries.empty() || inlinings == kMostInlinings) return;
    events_.on_phase("inlining a library");
    const auto inlined = sources(question::Inline{{best.test_case.text}}, events_.on_failure);
    auto longer = first_of(inlined, best.symptom, events_.on_failure);
    if (!longer) return;
    best = std::move(*longer);
    events_.on_test_case(best);
  }
}

}  // namespace torch_reduce
