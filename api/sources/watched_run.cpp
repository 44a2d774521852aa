// From the verdict on the user's own program to a graph that stands in for it.

#include <fmt/format.h>

#include <algorithm>

#include "api/options.h"
#include "api/sources/examination.h"
#include "api/sources/program_verdict.h"
#include "api/sources/source.h"
#include "graph/serialise.h"
#include "oracles/backend.h"
#include "support/error.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {

void Examination::examine_program(bool needs_graph) {
  const Installation& installation = machine_.site().installation();
  // The workers warm up meanwhile. Only its run tells which interpreter a command has.
  if (needs_graph) Crew::start_servers(machine_, options_);
  try {
    if (!options_.device.empty()) crew();
  } catch (const Error& problem) {
    if (problem.cause() != Cause::no_pytorch || options_.command.empty()) throw;
  }
  monitor_.announce("running the program");
  ProgramVerdict verdict = judge_program(options_, machine_.site(), needs_graph, monitor_.stop());
  Watched& run = verdict.run;
  bench_.captures = verdict.files;
  bench_.reruns = verdict.reruns;
  const auto folder_of = [](const fs::path& python) { return python.parent_path(); };
  if (!options_.command.empty() && options_.pythons.empty() && !run.python.empty() &&
      folder_of(run.python) != folder_of(installation.python)) {
    options_.pythons = {run.python};
    bench_.crew.reset();
  }
  if (!run.pytorch.empty()) name_pytorch(run.pytorch);
  if (!options_.device.empty() || (needs_graph && run.fault)) crew();
  findings_.compared = run.compared;
  findings_.notes = verdict.notes;
  findings_.before = {run.ops, run.elements};
  findings_.pytorch = run.pytorch;
  findings_.device = run.device;
  findings_.target.backend = names_backend(options_) ? options_.backend : run.backend;
  if (run.noise) findings_.outcome = *run.noise;

  if (!run.fault || replaces_compiler(options_)) {
    if (survey(run)) return;
    if (!verdict.failure.empty()) {
      throw Error("the models that the program exports show no fault, but it fails: " +
                  verdict.failure);
    }
    const bool has_only_archives = run.compared.calls == 0 && !run.archives.empty();
    if (!run.fault && (!has_only_archives || !run.skipped.empty())) require_comparison(run);
    if (!run.fault && replaces_compiler(options_) && run.surveys.empty() && !has_only_archives) {
      throw Error("torch.compile compiled no graph in this program, so there is nothing to check");
    }
  }
  if (!run.fault) return;
  const CallFault fault = *run.fault;
  findings_.location = fault.location;
  bench_.origin = {options_.command, fs::current_path(), fault, run.compared.calls};
  if (options_.command.empty()) {
    bench_.origin->command = {"python", options_.source};
    std::ranges::copy(options_.script_arguments, std::back_inserter(bench_.origin->command));
  }
  Findings of_program = findings_;
  of_program.outcome = {.verdict = Verdict::mismatch, .symptoms = {fault.symptom}};
  of_program.has_verdict = true;
  if (needs_graph && !verdict.is_doubtful) {
    monitor_.notify(in_words(fault.place) + " differs");
  }
  try {
    if ((needs_graph || verdict.is_doubtful) && find_graph(verdict)) return;
  } catch (const Stopped&) {
    if (!verdict.is_doubtful) findings_ = of_program;  // The verdict needs no graph.
    throw;
  }
  if (verdict.is_doubtful) {
    throw Error("the program fails only while it is watched: " + fault.symptom.message +
                advice_on(run.refusals));
  }
  findings_ = of_program;
  if (!needs_graph) return;
  findings_.notes.push_back(run.reasons.empty()
                                ? "No graph keeps this fault, so it lies in how the Python is read "
                                  "or exported, or in what the program does between its calls."
                                : "No graph keeps this fault: " + join(run.reasons, "; ") + ".");
}

bool Examination::find_graph(ProgramVerdict& verdict) {
  Watched& run = verdict.run;
  if (find_in_captures(run, verdict.is_doubtful)) return true;
  if (!verdict.reruns || !run.fault || run.fault->symptom.kind == Kind::state) return false;
  // Only a rerun may make the call again, and only it outlasts a crash.
  const bool has_seen_graphs = verdict.is_by_program_check || !run.captures.empty();
  Watched rerun = verdict.reruns->capture(run.fault->place);
  std::erase_if(rerun.captures,
                [&](const CapturedCall& call) { return has_seen_graphs && !call.is_whole_call; });
  run.captures = rerun.captures;
  for (const std::string& reason : rerun.reasons) {
    if (std::ranges::count(run.reasons, reason) == 0) run.reasons.push_back(reason);
  }
  return find_in_captures(run, verdict.is_doubtful);
}

std::optional<Program> Examination::adopt(const CapturedCall& call, bool gradients) {
  // The program's own backend is under test, unless the user names another.
  const auto backend = names_backend(options_) ? options_.backend : call.backend;
  if (backend.empty()) return std::nullopt;
  auto capture = Json::parse(read_file(call.file)).get<Capture>();
  const bool has_own_backend =
      backend == call.backend && !Backend::named(backend).companion.empty();
  if (has_own_backend || !capture.program.definitions.empty()) {
    // The workers would run the user's own code, so this throws where they cannot be isolated.
    std::ignore = crew().isolation_for_edits();
  }
  Program program = accept_capture(std::move(capture), options_, crew());
  target_.backend = backend;
  target_.gradients =
      gradients && !program.differentiable.empty() && !Backend::named(backend).only_values;
  return program.op_count() > 0 ? std::optional(std::move(program)) : std::nullopt;
}

bool Examination::survey(const Watched& run) {
  const bool goes_beyond = goes_beyond_program(options_);
  if (goes_beyond && !run.fault && !run.reasons.empty()) {
    throw Error("a graph of the program cannot be captured: " + join(run.reasons, "; "));
  }
  const bool trains = run.compared.backward_passes > 0;
  const bool is_asked_for =
      goes_beyond || (!options_.device.empty() && device_type(options_.device) != run.device);
  for (const CapturedCall& call : run.surveys) {
    if (!is_asked_for && !call.is_loud) continue;
    try {
      const auto program = adopt(call, options_.grad || trains);
      if (program && is_asked_for) examine(*program, GradMode::known);
      if (program && !is_asked_for) look_behind_noise(*program);
    } catch (const Error& problem) {
      // The program itself has its verdict.
      if (is_asked_for || problem.cause() != Cause::input) throw;
      findings_.notes.push_back(fmt::format(
          "The noise of {} could hide a fault, and no search for one could be made: {}.",
          in_words(call.place), first_line(problem.what())));
    }
    // Only a wrong number can hide in noise. The program's own layouts were compared.
    if (!is_asked_for && findings_.failing && findings_.failing->symptom.kind == Kind::metadata) {
      findings_.failing.reset();
      findings_.outcome = run.noise.value_or(Outcome{});
    }
    if (!findings_.failing) continue;
    findings_.location = call.place;
    return true;
  }
  for (const CapturedCall& archive :
       run.compared.calls == 0 ? run.archives : decltype(run.archives){}) {
    examine(load_archive(archive.file, options_, crew()), GradMode::unknown);
    findings_.compared = {1, findings_.compared.graphs + 1, findings_.compared.calls + 1};
    if (!findings_.failing) continue;
    findings_.location = archive.place;
    return true;
  }
  return false;
}

}  // namespace torch_reduce
