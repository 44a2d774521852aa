#include "api/run_record.h"

#include <fmt/format.h>

#include "api/options.h"
#include "graph/serialise.h"
#include "oracles/serialise.h"
#include "report/reports.h"
#include "support/error.h"
#include "support/json.h"

namespace torch_reduce {
namespace {

// Larger programs are not the same ops as the result, so their sizes explain nothing about it.
constexpr int64_t kMostOpsOfOriginal = 40;

}  // namespace

RunRecord::RunRecord(Session& session, const RunFolder& folder)
    : session_(session),
      bench_(session.bench()),
      folder_(folder),
      style_(bench_.reproducer_style()) {}

Program RunRecord::restored(const Json& saved) {
  const Program program = parse_program(to_text(saved));
  bench_.prepare_for(program);
  if (auto typed = bench_.native().typed(program)) return *typed;
  throw Error("the program saved in " + folder_.path().string() + " does not run here");
}

void RunRecord::restore(const Json& saved) {
  folder_.restore_tensors(bench_.site().store());
  history_ = {{restored(saved.at("program")), saved.at("symptom")}};
  if (!saved.at("original").is_null()) original_ = restored(saved["original"]);
  changed_tensors_ = saved.at("changed_tensors");
  session_.resume({.source = saved.at("source"),
                   .before = {saved.at("before").at(0), saved.at("before").at(1)},
                   .checks = saved.at("checks"),
                   .seconds = saved.at("seconds"),
                   .compared = saved.value("compared", Compared{}),
                   .location = saved.value("location", Json()).get<std::optional<Place>>(),
                   .outcome = {.verdict = Verdict::mismatch},
                   .failing = history_[0],
                   .notes = saved.at("notes")});
  session_.start_checking(history_[0].program);
  folder_.replay_checks(
      [&](auto& key, auto& outcome) { session_.checker().remember(key, outcome); });
  publish_best();
}

void RunRecord::save_state() {
  const Failing& best = history_.back();
  std::vector<const Program*> programs = {&best.program};
  if (original_) programs.push_back(&*original_);
  const Findings& now = session_.findings();
  folder_.save_state({{"options", saved_options(bench_.options())},
                      {"source", now.source},
                      {"before", {now.before.ops, now.before.elements}},
                      {"checks", now.checks},
                      {"seconds", now.seconds},
                      {"notes", now.notes},
                      {"compared", now.compared},
                      {"location", now.location},
                      {"program", best.program},
                      {"symptom", best.symptom},
                      {"original", original_},
                      {"changed_tensors", changed_tensors_}},
                     programs, bench_.site().store());
}

void RunRecord::accept(const Failing& failing, bool changes_tensors) {
  const int64_t ops = failing.program.op_count();
  changed_tensors_ = changed_tensors_ || changes_tensors;
  if (!changed_tensors_ && ops <= kMostOpsOfOriginal) original_ = failing.program;
  if (history_.empty() || ops < history_.back().program.op_count()) {
    Findings& now = session_.findings();
    now.checks_for_ops = now.checks;
    now.seconds_for_ops = now.seconds;
  }
  history_.push_back(failing);
  publish_best();
}

void RunRecord::settle_on(size_t index, const ReproducerStyle& style) {
  history_.resize(index + 1);
  style_ = style;
  publish_best();
}

const Program* RunRecord::original() const {
  const bool differs = original_ && changed_tensors_ &&
                       original_->input_elements() != history_.back().program.input_elements();
  return differs ? &*original_ : nullptr;
}

// An interruption leaves the result before.
void RunRecord::publish_best() {
  const Failing& best = history_.back();
  std::string text;
  folder_.publish(
      [&](const fs::path& staging) {
        text = bench_.write_reproducer_files(best, style_, staging / "repro.py");
        write_model(best.program, staging);
      },
      {style_.data, "model.pt", "inputs.pt"});
  has_reproducer_ = true;
  Findings& findings = session_.findings();
  findings.failing = best;
  findings.reproducer = text;
  findings.companions.clear();
  for (const auto& file : companion_files(bench_.options())) {
    findings.companions.push_back(file.filename());
  }
  save_state();
  write_results();
}

void RunRecord::write_model(const Program& program, const fs::path& folder) {
  auto& notes = session_.findings().notes;
  std::erase_if(notes, [](auto& note) { return note.starts_with("No model.pt"); });
  try {
    bench_.write_model_files(program, folder);
  } catch (const Error& problem) {
    if (problem.cause() == Cause::cannot_write) throw;
    notes.push_back(
        fmt::format("No model.pt: TorchScript cannot hold this program ({}).", problem.what()));
  }
}

void RunRecord::write_results() {
  const Findings& findings = session_.findings();
  const Json result = to_result(findings, bench_.site().store());
  folder_.publish([&](const fs::path& staging) {
    write_file(staging / "result.json", to_text(result, 2) + "\n");
    if (findings.failing) write_report_files(result, staging, bench_.site().installation());
  });
}

}  // namespace torch_reduce
