#include "minifier/source/reducer.h"

#include <deque>

#include "oracles/serialise.h"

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

/// A command is seen from outside, which tells less about how it ended.
bool is_commands_fault(const Symptom& found, const Symptom& of_command) {
  if (of_command.kind == Kind::exception) {
    return found.kind == Kind::exception && same_type(found, of_command) &&
           found.signature.starts_with(of_command.signature);
  }
  if (of_command.kind == Kind::nondeterministic) {
    return found.kind == Kind::value || found.kind == Kind::mutation;
  }
  return found.kind == of_command.kind &&
         (found.kind == Kind::crash || found.signature == of_command.signature);
}

std::string why_not(const Outcome& outcome) {
  if (!outcome.symptoms.empty()) return "it fails in another way: " + outcome.symptoms[0].message;
  return outcome.message.empty() ? "it does not fail" : outcome.message;
}

}  // namespace

SourceReducer::SourceReducer(SourceOracle& oracle, search::Checker& checker,
                             std::vector<std::string> passes, const std::stop_token& stop,
                             SourceEvents events)
    : oracle_(oracle),
      checker_(checker),
      stop_(stop),
      events_(std::move(events)),
      passes_(oracle, std::move(passes), stop, events_.on_failure),
      form_{&oracle, &passes_} {}

FailingSource SourceReducer::first_with_fault(const std::vector<Source>& starts,
                                              const Symptom& of_command) {
  std::string reason = "the command runs no test";
  for (const Source& start : starts) {
    const Outcome outcome = checker_.start(form_.check_of(start, of_command)).outcome.get();
    for (const Symptom& symptom : outcome.symptoms) {
      if (is_commands_fault(symptom, of_command)) return {start, symptom};
    }
    reason = why_not(outcome);
  }
  throw Error(reason);
}

std::vector<Source> SourceReducer::sources(const std::string& question, const Json& arguments) {
  try {
    return oracle_.ask(question, arguments, stop_).at("sources");
  } catch (const Error& problem) {
    events_.on_failure(problem.what());
    return {};
  }
}

std::optional<FailingSource> SourceReducer::first_of(const std::vector<Source>& candidates,
                                                     const Symptom& wanted) {
  // The first nearly always serves, so the others are not begun beside it.
  for (const Source& candidate : candidates) {
    const Outcome outcome = checker_.start(form_.check_of(candidate, wanted)).outcome.get();
    if (const Symptom* symptom = outcome.find(wanted)) return FailingSource{candidate, *symptom};
    if (!outcome.is_decided()) events_.on_failure(outcome.message);
  }
  return std::nullopt;
}

FailingSource SourceReducer::marked(FailingSource best) {
  if (best.program.is_marked || ends_program(best.symptom.kind)) return best;
  const Json arguments = {{"text", best.program.text},
                          {"lines", oracle_.fault_lines(best.program)},
                          {"kind", to_string(best.symptom.kind)}};
  auto found = first_of(sources("mark", arguments), best.symptom);
  if (found) events_.on_program(*found);
  return std::move(found).value_or(std::move(best));
}

FailingSource SourceReducer::shrunk(FailingSource best) {
  using Engine = search::Engine<SourceForm>;
  const Engine::Events events{
      .on_pass = [&](const Engine::Pass& pass) { events_.on_phase(pass.name); },
      .on_smaller =
          [&](const FailingSource& smaller, const Engine::Pass&) {
            events_.on_program(smaller);
            const int64_t lines = smaller.program.size.lines;
            if (double(lines) <= kShareWorthShipping * double(lines_at_shipping_)) ship(smaller);
          },
      .on_undecided = [&](const Outcome& outcome) { events_.on_failure(outcome.message); }};
  best = Engine(checker_, form_, events).reduce(std::move(best), passes_.all());
  // In a large program, what differs may lie where no expression reaches it.
  if (auto again = marked(best); again.program.is_marked && !best.program.is_marked) {
    return Engine(checker_, form_, events).reduce(std::move(again), passes_.all());
  }
  return best;
}

void SourceReducer::ship(const FailingSource& best) {
  events_.on_phase("adding the check");
  const auto& [program, symptom] = best;
  lines_at_shipping_ = program.size.lines;
  const Json arguments = {{"text", program.text},
                          {"kind", to_string(symptom.kind)},
                          {"signature", symptom.signature},
                          {"message", symptom.message}};
  auto candidates = sources("reproducers", arguments);
  for (Source& candidate : candidates) candidate.checks_itself = !ends_program(symptom.kind);
  SourceReproducer reproducer;
  if (const auto found = first_of(candidates, symptom)) {
    reproducer = {found->program, found->symptom, true};
  } else {
    reproducer = {oracle_.ask("printing", {{"text", program.text}}, stop_), symptom, false};
  }
  if (shipped_ && rank_of(*shipped_) <= rank_of(reproducer)) return;
  shipped_ = reproducer;
  events_.on_reproducer(reproducer);
}

void SourceReducer::reduce(FailingSource best, std::optional<SourceReproducer> shipped) {
  shipped_ = std::move(shipped);
  lines_at_shipping_ = best.program.size.lines;
  events_.on_phase("marking what differs");
  best = marked(std::move(best));
  if (!shipped_) ship(best);
  for (int inlinings = 0;; ++inlinings) {
    best = shrunk(std::move(best));
    ship(best);
    if (best.program.libraries.empty() || inlinings == kMostInlinings) return;
    events_.on_phase("inlining a library");
    auto longer = first_of(sources("inline", {{"text", best.program.text}}), best.symptom);
    if (!longer) return;
    best = std::move(*longer);
    events_.on_program(best);
  }
}

}  // namespace torch_reduce
