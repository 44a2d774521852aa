#include "followups/workarounds/workarounds.h"

#include <fmt/format.h>

#include "followups/workarounds/remedies.h"
#include "followups/workarounds/validator.h"
#include "graph/python/literal.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr const char* kUnproven = "Workarounds could not be proven on the original";

std::vector<Backend::Workaround> offers_of(const std::string& backend,
                                           const Explanation& explanation) {
  const auto fill = [&](std::string& text) {
    text = replace_all(text, "{application}", python_string(explanation.application));
  };
  std::vector<Backend::Workaround> offers;
  for (auto offer : Backend::named(backend).workarounds) {
    const bool fits = offer.subsystem == explanation.subsystem && !explanation.application.empty();
    if (!offer.subsystem.empty() && !fits) continue;
    for (auto& argument : offer.arguments) fill(argument.second);
    fill(offer.change);
    fill(offer.lines);
    offers.push_back(std::move(offer));
  }
  return offers;
}

std::shared_ptr<Validator> validator_for(const RunContext& context, const InitialCheck& check,
                                         const Original& original) {
  if (original.validator) return original.validator;
  return (original.command ? command_validator : model_validator)(context, check, original);
}

std::shared_ptr<Validator> adopted(const RunContext& context, const Findings& findings,
                                   const Original& original, ScriptRunner& runner) {
  auto validator = validator_for(context, findings.check, original);
  validator->adopt(findings, runner);
  return validator;
}

std::vector<Candidate> candidates_for(const Findings& findings, const Symptom& fault,
                                      const fs::path& events, ScriptRunner& runner) {
  const std::string& text = findings.reduction.reproducer.value().text;
  const Explanation& explanation = findings.reduction.explanation;
  std::vector<Candidate> candidates;
  for (const auto& listed : runner.ask(question::ListCandidates{
           text, events, explanation.first_failing_stage, device_type(findings.check.device),
           explanation.culprit.value_or(Culprit{}).right_with,
           offers_of(findings.check.target.backend, explanation)})) {
    const bool is_graph = findings.reduction.reproducer.value().graph.has_value();
    const question::Run run{.unpatched = is_graph && !edits_code(listed.workaround) ? "" : text};
    candidates.push_back({listed.workaround, runner.check_of(listed.source, run, fault),
                          listed.family, listed.is_group, listed.group});
  }
  return candidates;
}

/// While the original still runs as it is, the first candidate that helps starts beside it. The
/// checkers remember both for the search.
void start_first_attempt(const std::vector<Candidate>& candidates, const Symptom& fault,
                         Validator& validator, ScriptRunner& runner) {
  const Prover start = [&](size_t number, int /*variant*/) {
    validator.start_attempt(candidates[number], number, runner);
    return Attempt{};
  };
  Workarounds unused;
  search_workarounds(candidates, fault, runner.checker(), start, unused);
}

bool is_known(const std::shared_future<Explanation>& cause) {
  return !cause.valid() || cause.wait_for(Seconds(0)) == std::future_status::ready;
}

/// Screens candidates until one helps or the cause is known, which can only put a setting before
/// it. Any other is proven too. The checks and the proof are remembered for the search.
void try_before_cause(const std::vector<Candidate>& all, const Symptom& fault,
                      const std::shared_future<Explanation>& cause, search::Checker& checker,
                      const auto& prove) {
  const Prover prove_unless_setting = [&](size_t number, int variant) {
    const bool is_setting = all[number].workaround.kind == Workaround::Kind::setting;
    return is_setting ? Attempt{} : prove(all, number, variant);
  };
  Workarounds found;
  for (auto end = all.begin(); end != all.end() && found.runs == 0 && !is_known(cause);) {
    std::ranges::advance(end, checker.jobs(), all.end());
    search_workarounds({all.begin(), end}, fault, checker, prove_unless_setting, found);
  }
}

/// With a reproducer that has shown `fault` there. Returns whether all that passed could be proven.
bool screen_and_prove(const RunContext& context, Findings findings,
                      const std::shared_future<Explanation>& cause, const Original& original,
                      const Symptom& fault, const fs::path& events, ScriptRunner& runner,
                      Workarounds& found) {
  const auto candidates_with_cause = [&] {
    if (cause.valid()) findings.reduction.explanation = cause.get();
    return candidates_for(findings, fault, events, runner);
  };
  if (original.validator && !original.validator->is_ready()) {
    start_first_attempt(candidates_with_cause(), fault, *original.validator, runner);
  }
  std::shared_ptr<Validator> validator;
  try {
    validator = adopted(context, findings, original, runner);
    found.speeds = validator->speeds();
  } catch (const Error& problem) {
    found.notes.push_back(context.monitor.note_on(kUnproven, problem));
  }
  std::map<std::pair<std::string, int>, std::optional<Attempt>> attempts;
  const auto prove = [&](const std::vector<Candidate>& among, size_t number,
                         int variant) -> std::optional<Attempt> {
    const std::pair key{among[number].workaround.change + among[number].check.identity, variant};
    try {
      if (validator && !attempts.contains(key)) {
        attempts[key] = validator->attempt(among[number], number, variant);
      }
      return attempts[key];
    } catch (const Error& problem) {
      if (problem.cause() != Cause::cannot_isolate) throw;
      found.notes.push_back(context.monitor.note_on(kUnproven, problem));
      validator.reset();
      return std::nullopt;
    }
  };
  if (!is_known(cause)) {
    try_before_cause(candidates_for(findings, fault, events, runner), fault, cause,
                     runner.checker(), prove);
  }
  const auto candidates = candidates_with_cause();
  search_workarounds(candidates, fault, runner.checker(),
                     std::bind_front(prove, std::cref(candidates)), found);
  return validator != nullptr;
}

/// Until one holds on the user's command. Returns whether it had a place for any.
bool prove_remedies(const std::vector<Remedy>& remedies, Validator& validator, ScriptRunner& runner,
                    Workarounds& found) {
  runner.ask(question::AdoptRemedies{remedies});
  found.speeds = validator.speeds();
  for (size_t number = 0; number < remedies.size(); ++number) {
    for (int variant = 0;; ++variant) {
      const auto attempt = validator.attempt({as_workaround(remedies[number])}, number, variant);
      if (!attempt) break;
      ++found.runs;
      if (attempt->flaw.empty()) {
        found.ranked = {attempt->workaround};
        return true;
      }
      found.tried.push_back(attempt->workaround.change + ": " + attempt->flaw);
    }
  }
  return found.runs > 0;
}

void publish_patch(Workarounds& found, const Original& original, const RunFolder& folder) {
  Workaround& best = found.ranked.front();
  folder.publish([&](const fs::path& staging) {
    write_file(staging / "workaround.patch", read_file(best.patch_file));
  });
  best.in_patch = true;
  if (fs::equivalent(best.patch_root, original.command.value().command.folder)) return;
  found.notes.push_back(
      fmt::format("The file to patch lies outside the command's folder, so run patch -p1 in {}.",
                  best.patch_root));
}

}  // namespace

void start_proof(const RunContext& context, const InitialCheck& check, Original& original) {
  if (!original.fits_beside_search) return;
  try {
    original.validator = validator_for(context, check, original);
    original.validator->start_ahead();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the search meets it again, and tells.
  }
}

WorkaroundsFound find_workarounds(const RunContext& context, const Findings& findings,
                                  const Original& original, const fs::path& folder,
                                  const std::shared_future<Explanation>& cause) {
  Workarounds found;
  std::shared_ptr<ScriptRunner> runner;
  const auto run_in = [&](const fs::path& place) {
    runner.reset();
    runner = std::make_shared<ScriptRunner>(context, findings.check, original.surroundings(place));
  };
  bool is_complete = false;
  const auto search = [&] {
    context.monitor.announce("finding a workaround");
    const Rounding& rounding = findings.check.rounding;
    const bool is_eager =
        original.command && !Backend::named(findings.check.target.backend).compiles;
    if (is_eager || rounding.remedy) {
      if (original.command) {
        run_in(folder);
        is_complete = prove_remedies(
            is_eager ? eager_remedies(findings.check, context.workspace().installation())
                     : std::vector{*rounding.remedy},
            *adopted(context, findings, original, *runner), *runner, found);
      }
      if (!is_complete) found = rounding.workarounds;
      if (is_eager || !found.ranked.empty()) return;
    }
    const Reproducer& reproducer = findings.reduction.reproducer.value();
    // Some reproducers need files of the folder where the command ran.
    std::vector<fs::path> places = {folder};
    if (original.command) places.push_back(original.command->command.folder);
    std::string ending;
    for (const fs::path& place : places) {
      run_in(place);
      const auto [run, events] =
          runner->start_profile(runner->ask(question::Describe{{reproducer.text}}),
                                reproducer.symptom, /*tells_passes=*/true);
      const Outcome& outcome = run.outcome.get();
      if (const Symptom* fault = outcome.find(reproducer.symptom, Precision::coarse)) {
        is_complete =
            screen_and_prove(context, findings, cause, original, *fault, events, *runner, found);
        return;
      }
      ending = flaw_in(outcome, reproducer.symptom);
    }
    throw Error("where candidates are checked, repro.py does not show its fault" +
                (ending.empty() ? "" : ": " + ending));
  };
  try {
    context.monitor.attempt(search);
  } catch (const Error& problem) {
    found.notes.push_back(
        context.monitor.note_on("The search for a workaround ended early", problem));
  }
  found.checks = runner ? runner->checker().count() : 0;
  context.monitor.add_cost(found.checks);
  return {found, is_complete, runner};
}

Workarounds publish_workarounds(const WorkaroundsFound& search, const Workarounds& earlier,
                                const Original& original, const RunFolder& folder) {
  auto [found, is_complete, files] = search;
  if (!is_complete && !earlier.ranked.empty()) {
    return {earlier.ranked, earlier.tried, earlier.speeds, found.checks, 0, found.notes};
  }
  if (!found.ranked.empty() && !found.ranked.front().patch_file.empty()) {
    publish_patch(found, original, folder);
  } else if (is_complete) {
    fs::remove(folder.path() / "workaround.patch");
  }
  return found;
}

}  // namespace torch_reduce
