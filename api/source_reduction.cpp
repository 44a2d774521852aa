#include "api/source_reduction.h"

#include <fmt/format.h>

#include <algorithm>

#include "api/options.h"
#include "api/run_record.h"
#include "graph/python/literal.h"
#include "graph/python/printer.h"
#include "oracles/serialise.h"
#include "support/text.h"

namespace torch_reduce {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SourceReproducer, source, symptom, fails_by_itself)

namespace {

constexpr int64_t kMostLinesOfReproducer = 40;
/// No graph pass has shortened the text of a kernel or a class.
constexpr int64_t kMostLinesWithSource = 20;
constexpr ptrdiff_t kMostReproducersVerified = 3;
/// One in a worker, and one in a fresh process.
constexpr int kRunsOfVerified = 2;

/// Keeps the run's folder up to date, so that it can resume after any moment.
class SourceRun {
 public:
  SourceRun(const SourceContext& context, const RunFolder& folder, fs::path users_folder)
      : context_(context),
        findings_(context.findings),
        folder_(folder),
        users_folder_(std::move(users_folder)),
        bench_(context, {users_folder_, argument_variables(folder.load_command())},
               context.options.setup,
               {.on_program = [this](const FailingSource& program) { accept(program); },
                .on_reproducer = [this](const SourceReproducer& better) { ship(better); }}) {}

  void begin(const SourceOrigin& origin) {
    auto [first, lines] = bench_.start(origin);
    findings_.source_progress.lines_before = lines;
    accept(first);
    folder_.forget_checks();
    finish();
  }

  void resume(const Json& saved) {
    FailingSource best{saved.at("program"), saved.at("symptom")};
    const Outcome outcome = findings_.outcome = bench_.confirm(best);
    // A run stored by version 0.1.0 has the kind at which another check first saw the wrong result.
    if (!outcome.symptoms.empty() && !ends_program(best.symptom.kind) &&
        !ends_program(outcome.symptoms[0].kind)) {
      best.symptom = outcome.symptoms[0];
    }
    if (outcome.verdict == Verdict::match) {
      findings_.outcome.message = "the fault is gone: the saved program no longer shows it";
      findings_.has_verdict = true;
      return;
    }
    if (outcome.find(best.symptom) == nullptr) {
      throw Error("cannot confirm the saved fault: " +
                  (outcome.symptoms.empty()
                       ? outcome.message
                       : "it now fails in another way: " + outcome.symptoms[0].message));
    }
    findings_.has_verdict = true;
    restore_ways_out(folder_.load_result(), findings_);
    folder_.replay_checks([&](auto& key, auto& known) { bench_.checker().remember(key, known); });
    findings_.source_progress.lines_before = saved.at("lines_before");
    saved.at("reproducers").get_to(shipped_);
    if (!shipped_.empty()) find_exposure();
    accept(best);
    finish();
  }

 private:
  void finish() {
    bench_.checker().set_journal(
        [&folder = folder_](auto& key, auto& outcome) { folder.log_check(key, outcome); });
    bench_.reducer().reduce(best_,
                            shipped_.empty() ? std::nullopt : std::optional(shipped_.back()));
    verify();
    findings_.environment = bench_.environment();
    name_libraries();
    if (!context_.options.sanitize.empty() || context_.options.pythons.size() > 1) {
      findings_.notes.emplace_back("--sanitize and further --python do not apply to source.");
    }
    announce_reproducer(context_.monitor, folder_);
    if (context_.options.explain) bench_.explain(best_);
    publish();
  }

  void accept(const FailingSource& program) {
    best_ = program;
    findings_.source_progress.lines = program.program.size.lines;
    if (!shipped_.empty()) publish();
    bench_.announce(bench_.phase(), true);
  }

  void ship(const SourceReproducer& reproducer) {
    shipped_.push_back(reproducer);
    find_exposure();
    publish();
  }

  void find_exposure() {
    // A stop must not lose the reproducer that was just found.
    exposure_ = bench_.oracle().exposure_of(shipped_.back().source, shipped_.back().symptom, {});
  }

  void publish() {
    bench_.announce(bench_.phase(), false);
    const Options& options = context_.options;
    const Site& site = context_.machine.site();
    const fs::path setup = options.setup.filename();
    Findings next = findings_;
    next.outcome = {.verdict = Verdict::mismatch, .symptoms = {shipped_.back().symptom}};
    next.reproducer = shipped_.back().source.text;
    next.exposure = exposure_;
    if (!setup.empty()) {
      const Json fields = {{"setup", python_string(setup.string())}, {"program", next.reproducer}};
      next.reproducer = site.installation().render("setup_first.py.mustache", fields);
      next.companions = {setup};
    }
    const Json state = {{"form", "source"},
                        {"options", saved_options(options, target_of(options), next.device)},
                        {"folder", users_folder_},
                        {"findings", saved_findings(next)},
                        {"lines_before", next.source_progress.lines_before},
                        {"program", best_.program},
                        {"symptom", best_.symptom},
                        {"reproducers", shipped_}};
    folder_.publish_run(state, {}, site.store(), [&](const fs::path& staging) {
      if (!setup.empty()) write_file(staging / setup, read_file(options.setup));
      write_file(staging / "repro.py", next.reproducer);
      write_results(next, staging, site);
    });
    findings_ = std::move(next);
  }

  /// A fork of a warm worker is not quite a new process. When in doubt, the larger one is kept.
  void verify() {
    bench_.announce("verifying", true);
    findings_.verified = false;
    if (!shipped_.back().fails_by_itself) {
      findings_.notes.emplace_back(
          "No assertion was found that shows the difference, so repro.py does not fail by itself.");
      return;
    }
    const auto latest = shipped_.rbegin();
    const auto oldest = latest + std::min(std::ssize(shipped_), kMostReproducersVerified);
    for (auto each = latest; each != oldest && each->fails_by_itself; ++each) {
      for (const bool has_users_files : {false, true}) {
        if (!bench_.oracle().verify(each->source, each->symptom, has_users_files,
                                    context_.monitor.stop())) {
          continue;
        }
        if (each != latest) {
          findings_.notes.emplace_back(
              "A smaller program failed in a worker but not in a fresh process, so this one is "
              "kept.");
        }
        findings_.verified = true;
        each->symptom.runs = each->symptom.failing_runs = kRunsOfVerified;
        shipped_.erase(each.base(), shipped_.end());
        find_exposure();
        exposure_.reads_folder = has_users_files;
        publish();
        return;
      }
    }
    findings_.notes.emplace_back("repro.py failed in the workers, but not in a fresh process.");
  }

  void name_libraries() {
    const auto& names = shipped_.back().source.libraries;
    if (names.empty()) return;
    const std::vector<std::string> versions =
        bench_.oracle()
            .ask("versions", {{"packages", names}}, context_.monitor.stop())
            .at("versions");
    std::vector<std::string> spelled;
    for (size_t i = 0; i < names.size(); ++i) {
      findings_.source_progress.libraries[names[i]] = versions[i];
      spelled.push_back(versions[i].empty() ? names[i] : names[i] + " " + versions[i]);
    }
    findings_.notes.push_back(fmt::format("The reproducer still needs {}.", in_words(spelled)));
  }

  SourceContext context_;
  Findings& findings_;
  const RunFolder& folder_;
  fs::path users_folder_;
  Exposure exposure_;  // Of the last of those that were shipped.
  FailingSource best_;
  std::vector<SourceReproducer> shipped_;  // The best last.
  SourceBench bench_;
};

struct Tidied : SourceReproducer {
  Exposure exposure;
};

/// A reproducer of that command that needs no library and fails in a fresh process, if any.
std::optional<Tidied> reproducer_of(const SourceContext& context, const SourceOrigin& origin,
                                    bool has_users_files) try {
  std::optional<SourceReproducer> best;
  SourceBench bench(context, origin.surroundings(), {},
                    {.on_program = [](const FailingSource&) {},
                     .on_reproducer = [&](const SourceReproducer& better) { best = better; }});
  bench.reducer().reduce(bench.start(origin).first, std::nullopt);
  const bool is_good =
      best && best->fails_by_itself && best->source.libraries.empty() &&
      bench.oracle().verify(best->source, best->symptom, has_users_files, context.monitor.stop());
  bench.announce(bench.phase(), false);
  if (!is_good) return std::nullopt;
  return Tidied{*best,
                bench.oracle().exposure_of(best->source, best->symptom, context.monitor.stop())};
} catch (const Error& problem) {
  if (problem.cause() == Cause::cannot_write) throw;
  context.findings.notes.push_back(fmt::format(
      "Source passes could not take the reproducer further: {}.", first_line(problem.what())));
  return std::nullopt;
}

}  // namespace

void reduce_source(const SourceContext& context, const RunFolder& folder,
                   const SourceOrigin& origin) {
  SourceRun(context, folder, origin.folder).begin(origin);
}

void explain_as_source(const SourceContext& context, const SourceOrigin& origin) {
  SourceBench bench(context, origin.surroundings(), context.options.setup);
  bench.explain(bench.start(origin).first);
}

bool is_source_run(const Json& saved) {
  return saved.is_object() && saved.value("form", "") == "source";
}

void resume_source(const SourceContext& context, const RunFolder& folder, const Json& saved) {
  context.findings = restored_findings(saved.at("findings"));
  context.findings.earlier_excerpt = saved_excerpt(folder.load_result());
  context.monitor.add_cost(context.findings.checks, Seconds(context.findings.seconds));
  SourceRun(context, folder, saved.at("folder")).resume(saved);
}

std::optional<Symptom> tidy_reproducer(const SourceContext& context, const RunFolder& folder,
                                       Bench& bench) {
  Findings& findings = context.findings;
  const Options& options = context.options;
  if (!findings.failing || findings.verified != true) return std::nullopt;
  // Source is run once for each check, which would lose a race, or leave it without its loop.
  if (runs_to_show(findings.failing->symptom) > 1) return std::nullopt;
  const int64_t lines = count_lines(findings.reproducer);
  const bool has_source =
      to_python(findings.failing->program, context.machine.site().store()).has_source;
  const int64_t most_lines = has_source ? kMostLinesWithSource : kMostLinesOfReproducer;
  const auto from = [&](const SourceOrigin& origin, bool has_users_files) {
    // On a GPU this can take minutes, which nobody has to wait for.
    context.monitor.notify(fs::proximate(folder.path() / "repro.py").string() +
                           " shows the fault. Source passes now try to shorten it.");
    bench.end_workers();
    return reproducer_of(context, origin, has_users_files);
  };
  std::optional<Tidied> better;
  if (bench.origin && !findings.companions.empty() && options.setup.empty() &&
      !names_backend(options)) {
    better = from(*bench.origin, /*has_users_files=*/false);
    if (better && better->source.size.lines > std::max(lines, kMostLinesOfReproducer))
      better.reset();
    if (better) findings.companions.clear();
  } else if (lines > most_lines && contains(findings.reproducer, "torch.compile(")) {
    CallFault fault{.symptom = findings.failing->symptom};
    // The watch words an exception's signature in its own way.
    if (fault.symptom.kind == Kind::exception) fault.symptom.signature.clear();
    better = from({{"python", "repro.py"}, folder.path(), fault},
                  /*has_users_files=*/true);
    if (better && better->source.size.lines >= lines) better.reset();
  }
  if (!better) return std::nullopt;
  folder.publish(
      [&](const fs::path& staging) { write_file(staging / "repro.py", better->source.text); });
  findings.reproducer = better->source.text;
  findings.exposure = better->exposure;
  return better->symptom;
}

}  // namespace torch_reduce
