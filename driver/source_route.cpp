#include "driver/source_route.h"

#include <fmt/format.h>

#include "driver/regression_test.h"
#include "graph/python/literal.h"
#include "minifier/source/triggers.h"
#include "oracles/backend.h"
#include "support/text.h"

namespace torch_reduce {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SourceReproducer, source, symptom, fails_by_itself)

SourceRoute::SourceRoute(const RunContext& context, const InitialCheck& check,
                         FaultyCommand command)
    : context_(context),
      stop_(context.monitor.stop()),
      size_(check.size),
      command_(std::move(command)),
      session_(context, check, Surroundings::of(command_.folder, command_.words)) {
  session_.keep_contexts_warm();
}

void SourceRoute::count_runs() {
  context_.monitor.add_cost(session_.oracle().take_count_of_runs());
}

void SourceRoute::announce(std::string_view phase, bool is_milestone) {
  count_runs();
  context_.monitor.announce(std::string(phase), is_milestone);
}

void SourceRoute::set_limits_by(const FailingSource& checked) {
  const bool limits_time = !context_.options.timeout && checked.symptom.kind != Kind::hang;
  session_.oracle().set_limits_by(checked.test_case, limits_time);
}

Exposure SourceRoute::exposure_of(const SourceReproducer& reproducer) {
  // A stop must not lose the reproducer that was just found.
  return session_.oracle().ask(question::ExposureOf{{reproducer.source.text, reproducer.symptom}},
                               {});
}

SourceState SourceRoute::first() try {
  announce("gathering the source", true);
  const Options& options = context_.options;
  const Place& place = command_.fault.place;
  const bool replaces_backend =
      names_backend(options) && Backend::named(options.backend).companion.empty();
  const auto [sources, lines] = session_.oracle().ask(
      question::Gather{command_.words, place.test, replaces_backend ? options.backend : "",
                       place.call, place.rank, place.ranks},
      stop_);
  SourceState state{first_with_fault(sources, command_.fault.symptom, session_.oracle(), checker()),
                    lines};
  state.users_facts = session_.oracle().ask(question::Facts{{state.failing.test_case.text}}, stop_);
  set_limits_by(state.failing);
  return state;
} catch (const Error& problem) {
  throw Error(
      fmt::format("the program fails, but neither a capture nor its source keeps the "
                  "fault. In {}: {}. As one file: {}.",
                  in_words(command_.fault.place), command_.fault.symptom.message, problem.what()),
      problem.cause());
}

Json SourceRoute::save(const SourceState& state) const {
  return {{"form", "source"},
          {"test_case", state.failing.test_case},
          {"folder", command_.folder},
          {"lines_before", state.lines_before},
          {"users_facts", state.users_facts},
          {"reproducer", state.reproducer}};
}

SourceState SourceRoute::restore(const Json& saved, const RunFolder& /*folder*/) {
  // Another release may measure sizes otherwise.
  const auto measured_again = [&](Source source) {
    source.size = session_.oracle().ask(question::Describe{{source.text}}, stop_).size;
    return source;
  };
  SourceReproducer reproducer = saved.at("reproducer");
  reproducer.source = measured_again(reproducer.source);
  return {{measured_again(saved.at("test_case")), saved.at("symptom")},
          saved.at("lines_before"),
          reproducer,
          exposure_of(reproducer),
          saved.at("users_facts")};
}

Outcome SourceRoute::recheck(const SourceState& state) {
  Outcome outcome = session_.oracle().check(state.failing.test_case, stop_);
  set_limits_by(state.failing);
  return outcome;
}

void SourceRoute::search(const SourceState& start, const Events& events) {
  SourceState state = start;
  std::string phase = "reducing";
  const auto accept = [&](const FailingSource& failing) {
    state.failing = failing;
    if (state.reproducer) events.on_better(state);
    context_.monitor.set_size({size_.ops, size_.elements, failing.test_case.size.lines});
    announce(phase, true);
  };
  accept(start.failing);
  const SourceEvents of_reducer{
      .on_phase = [&](std::string_view next) { announce(phase = next, false); },
      .on_test_case = accept,
      .on_reproducer =
          [&](const SourceReproducer& better) {
            state.reproducer = better;
            state.exposure = exposure_of(better);
            events.on_better(state);
          },
      .on_failure = events.on_unchecked};
  SourceReducer(session_.oracle(), checker(), stop_, of_reducer)
      .reduce(start.failing, start.reproducer);
  announce(phase, false);
}

void SourceRoute::prune(std::vector<SourceState>& history) {
  const auto text_of = [](const SourceState& state) {
    return state.reproducer.value().source.text;
  };
  if (history.size() > 1 && text_of(history.end()[-2]) == text_of(history.back()))
    history.erase(history.end() - 2);
}

Reproducer SourceRoute::write(const SourceState& state, const fs::path& folder, bool /*is_final*/) {
  const auto& [source, symptom, fails_by_itself] = state.reproducer.value();
  Reproducer reproducer{.text = source.text,
                        .symptom = symptom,
                        .lines_before = state.lines_before,
                        .exposure = state.exposure};
  if (const fs::path setup = context_.options.setup.filename(); !setup.empty()) {
    reproducer.text = context_.workspace().installation().render(
        "setup_first.py.mustache",
        {{"setup", python_string(setup.string())}, {"program", source.text}});
    reproducer.companions = {setup};
    write_file(folder / setup, read_file(context_.options.setup));
  }
  write_file(folder / "repro.py", reproducer.text);
  for (const auto& name : source.libraries) reproducer.libraries[name] = "";
  if (!fails_by_itself) {
    reproducer.verified = false;
    reproducer.notes = {
        "No assertion was found that shows the difference, so repro.py does not fail by itself."};
  }
  return reproducer;
}

std::vector<SourceState> SourceRoute::variants(const SourceState& state) const {
  SourceReproducer reproducer = state.reproducer.value();
  if (!reproducer.fails_by_itself) return {};
  // One in a worker, and one in a fresh process.
  reproducer.symptom.runs = reproducer.symptom.failing_runs = 2;
  std::vector<SourceState> all(
      2, {state.failing, state.lines_before, reproducer, state.exposure, state.users_facts});
  all.back().exposure.reads_folder = true;
  return all;
}

Outcome SourceRoute::run_afresh(const SourceState& state) {
  const Workspace& workspace = context_.workspace();
  const TemporaryFolder folder(workspace.scratch());
  context_.monitor.add_cost(1);
  return run_fresh({.files = write(state, folder.path(), true).files_in(folder.path()),
                    .python = context_.python(),
                    .environment = session_.server().greeting(stop_).environment,
                    .surroundings = Surroundings::of(
                        state.exposure.reads_folder ? command_.folder : "", command_.words),
                    .isolation = Isolation::for_edits(workspace, context_.options.unconfined),
                    .limit = timeout_of(context_.options) + kFreshStart,
                    .has_own_graph_caches = true},
                   workspace, stop_);
}

Reproducer SourceRoute::with_evidence(const SourceState& state, Reproducer reproducer,
                                      const RunFolder& /*folder*/) {
  if (!context_.options.sanitize.empty() || context_.options.pythons.size() > 1) {
    reproducer.notes.emplace_back("--sanitize and further --python do not apply to source.");
  }
  reproducer.environment = session_.server().describe_environment(stop_);
  reproducer.libraries =
      session_.oracle().ask(question::Versions{{state.reproducer.value().source.text}}, stop_);
  std::vector<std::string> names;
  for (const auto& [name, version] : reproducer.libraries)
    names.push_back(version.empty() ? name : fmt::format("{} {}", name, version));
  if (!names.empty())
    reproducer.notes.push_back("The reproducer still needs " + in_words(names) + ".");
  return reproducer;
}

bool SourceRoute::has_jobs_to_spare(const SourceState& state) {
  const Symptom& symptom = state.failing.symptom;
  return checker().has_jobs_to_spare(symptom) && runs_to_show(symptom) == 1;
}

void SourceRoute::explain(const SourceState& state, Explanation& explanation,
                          const OnCause& on_cause) {
  const auto reproducer = state.reproducer ? state.reproducer->source.text : "";
  explain_source({state.failing, state.users_facts, reproducer, on_cause}, session_.oracle(),
                 checker(), stop_, explanation);
  count_runs();
}

void SourceRoute::write_explained(const SourceState& state, const Reduction& reduction,
                                  const RunFolder& /*folder*/, const fs::path& staging) {
  const SourceReproducer& reproducer = state.reproducer.value();
  // The workers run the setup file by themselves, so they could not tell if a test lacked it.
  if (reduction.reproducer.value().verified != true || !context_.options.setup.empty() ||
      reproducer.symptom.kind == Kind::hang) {
    return;
  }
  std::vector<question::TestCase> neighbours;
  for (const Trial& trial : neighbours_in(reduction.explanation)) {
    if (!trial.reproducer.empty()) neighbours.push_back({trial.change, trial.reproducer});
  }
  SourceOracle& oracle = session_.oracle();
  const auto behaves = [&](const std::string& text, bool should_fail) {
    Source test = oracle.ask(question::Describe{{text}}, stop_);
    test.checks_itself = should_fail && !ends_program(reproducer.symptom.kind);
    const Outcome outcome = oracle.check(test, stop_);
    return should_fail ? outcome.find(reproducer.symptom) != nullptr
                       : outcome.verdict == Verdict::match;
  };
  const auto text = regression_test(
      reproducer.source.text, neighbours,
      {[&](const auto& cases) { return oracle.ask(cases, stop_); }, behaves, checker().jobs()});
  if (!text.empty()) write_file(staging / kRegressionTest, text);
  count_runs();
}

}  // namespace torch_reduce
