#include "api/run_record.h"

#include "api/options.h"
#include "graph/footprint.h"
#include "graph/serialise.h"
#include "oracles/backend.h"
#include "oracles/serialise.h"
#include "report/reports.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

// Larger programs are not the same ops as the result, so their sizes explain nothing about it.
constexpr int64_t kMostOpsOfOriginal = 40;

}  // namespace

void write_results(const Findings& findings, const fs::path& folder, const Site& site) {
  const Json result = to_result(findings);
  write_file(folder / "result.json", to_text(result, 2) + "\n");
  if (!findings.reproducer.empty()) write_report_files(result, folder, site.installation());
}

void publish_results(const Findings& findings, const RunFolder& folder, const Site& site) {
  folder.publish([&](const fs::path& staging) { write_results(findings, staging, site); });
}

void announce_reproducer(Monitor& monitor, const RunFolder& folder) {
  monitor.announce(fs::proximate(folder.path() / "repro.py").string() + " is ready");
}

RunRecord::RunRecord(const RunFolder& folder, const Options& options, ReproducerStyle style,
                     Lineage lineage, Crew& crew, Monitor& monitor, Findings& findings)
    : folder_(folder),
      saved_options_(saved_options(options, findings.target, findings.device)),
      is_checked_by_files_(has_own_oracle(options)),
      style_(std::move(style)),
      lineage_(std::move(lineage)),
      crew_(crew),
      monitor_(monitor),
      findings_(findings) {}

void RunRecord::accept(const Failing& failing, bool changes_tensors) {
  const int64_t ops = failing.program.op_count();
  lineage_.changed_tensors = lineage_.changed_tensors || changes_tensors;
  if (!lineage_.changed_tensors && ops <= kMostOpsOfOriginal) lineage_.original = failing.program;
  if (history_.empty() || ops < history_.back().program.op_count()) {
    monitor_.update();
    findings_.checks_for_ops = findings_.checks;
    findings_.seconds_for_ops = findings_.seconds;
  }
  history_.push_back(failing);
  // Nothing settles the result of a user's own oracle.
  publish_best(/*is_final=*/is_checked_by_files_);
}

void RunRecord::collect_store() {
  if (history_.size() > 2) {
    const auto best = history_.end() - 1;
    const auto is_dropped = [](const Failing& failing) { return is_heavy(failing.program); };
    history_.erase(std::remove_if(history_.begin() + 1, best, is_dropped), best);
  }
  std::vector<const Program*> programs;
  if (lineage_.original) programs.push_back(&*lineage_.original);
  for (const Failing& failing : history_) programs.push_back(&failing.program);
  crew_.site().store().keep_only(programs);
}

void RunRecord::settle_on(size_t index, const ReproducerStyle& style) {
  history_.resize(index + 1);
  style_ = style;
  publish_best(/*is_final=*/true);
}

void RunRecord::publish_exported() {
  try {
    folder_.publish([&](const fs::path& staging) {
      write_exported_files(history_.back().program, staging, crew_);
    });
  } catch (const Error& problem) {
    if (problem.cause() == Cause::cannot_write) throw;
    findings_.why_no_archive = problem.what();
  }
}

void RunRecord::publish_backend_files(CompilerOracle& oracle) {
  for (const auto& file : Backend::named(findings_.target.backend).files) {
    try {
      folder_.publish([&](const fs::path& staging) {
        oracle.write_file(history_.back().program, findings_.target, file.second,
                          staging / fs::path(file.first).filename(), crew_.stop());
      });
      findings_.backend_files.push_back(file.first);
    } catch (const Error& problem) {
      if (problem.cause() == Cause::cannot_write) throw;
      findings_.notes.push_back("No " + file.first + ": " + first_line(problem.what()));
    }
  }
}

const Program* RunRecord::original() const {
  const auto& [original, changed_tensors] = lineage_;
  const bool differs = original && changed_tensors &&
                       original->input_elements() != history_.back().program.input_elements();
  return differs ? &*original : nullptr;
}

void RunRecord::publish_best(bool is_final) {
  const Failing& best = history_.back();
  monitor_.update();
  Findings next = findings_;
  next.failing = best;
  next.companions.clear();
  for (const auto& file : companion_files(style_.setup, next.target.backend)) {
    next.companions.push_back(file.filename());
  }
  // api/resumption.cpp reads this.
  const Json state = {{"options", saved_options_},
                      {"source", next.source},
                      {"before", {next.before.ops, next.before.elements}},
                      {"checks", next.checks},
                      {"seconds", next.seconds},
                      {"notes", next.notes},
                      {"compared", next.compared},
                      {"location", next.location},
                      {"program", best.program},
                      {"symptom", best.symptom},
                      {"original", lineage_.original},
                      {"changed_tensors", lineage_.changed_tensors}};
  std::vector<const Program*> programs = {&best.program};
  if (lineage_.original) programs.push_back(&*lineage_.original);
  folder_.publish_run(state, programs, crew_.site().store(), [&](const fs::path& staging) {
    ReproducerStyle style = style_;
    // Large weights are not written again for each edit.
    style.reads_saved_run = !is_final && is_heavy(best.program);
    next.reproducer = write_reproducer_files(best, next.target, style, staging / "repro.py", crew_);
    try {
      next.why_no_model.clear();
      if (!style.reads_saved_run) write_model_files(best.program, staging, crew_);
    } catch (const Error& problem) {
      if (problem.cause() == Cause::cannot_write) throw;
      next.why_no_model = problem.what();
    }
    write_results(next, staging, crew_.site());
  });
  findings_ = std::move(next);
}

}  // namespace torch_reduce
