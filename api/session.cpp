#include "api/session.h"

#include <fmt/format.h>

#include <condition_variable>

#include "api/options.h"
#include "api/sources/source.h"
#include "minifier/explain/experiment.h"
#include "minifier/explain/explain.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

int64_t tensor_bytes(const Program& program) {
  int64_t weights = 0;
  int64_t largest = 0;
  for (const auto& base : program.bases) {
    weights += element_count(base.sizes) * dtype_named(base.dtype).bytes;
  }
  for (const auto& [value, type] : program.types) {
    largest = std::max(largest, type.storage_elements * dtype_named(type.dtype).bytes);
  }
  return weights + (2 * largest);
}

}  // namespace

Session::Session(Machine& machine, Options options)
    : machine_(machine),
      options_(std::move(options)),
      forward_stop_(options_.stop, [this] { stop_.request_stop(); }) {
  const bool is_live = kind_of(options_.source) == SourceKind::capture;
  findings_.source = is_live ? options_.source.stem() : options_.source.filename();
  if (!options_.command.empty()) findings_.source = join(options_.command, " ");
  if (!options_.time_limit) return;
  alarm_ = std::jthread([this, limit = *options_.time_limit](const std::stop_token& ended) {
    std::mutex unshared;
    std::unique_lock lock(unshared);
    std::condition_variable_any().wait_until(lock, ended, after(Seconds(limit)),
                                             [] { return false; });
    stop_.request_stop();
  });
}

void Session::attempt(const std::function<void()>& work) {
  try {
    work();
    findings_.status = "finished";
  } catch (const Stopped&) {
    findings_.status = options_.stop.stop_requested() ? "interrupted" : "time limit";
  }
}

Workbench& Session::bench() {
  if (bench_) return *bench_;
  announce("starting");
  bench_ = std::make_unique<Workbench>(machine_, options_, stop_.get_token());
  findings_.target = target_of(bench_->options());
  findings_.device = bench_->options().device;
  return *bench_;
}

void Session::start_checking(const Program& program) {
  const int jobs = options_.jobs > 0 ? options_.jobs
                                     : machine_.affordable_jobs(
                                           findings_.device, tensor_bytes(program), bench_->stop());
  findings_.pytorch = bench_->pytorch_version();
  if (!bench_->has_own_oracle()) bench_->compiler_oracle().start_workers(jobs);
  checker_ =
      std::make_unique<Checker>(bench_->oracle(), machine_.site().store(), jobs, bench_->stop());
  checker_->set_journal([this](const std::string& key, const Outcome& outcome) {
    const std::scoped_lock lock(progress_mutex_);
    if (journal_) journal_(key, outcome);
    checking_seconds_ += outcome.seconds;
    progress_.checks = earlier_checks_ + checker_->count();
    progress_.seconds = Seconds(Clock::now() - start_).count();
    progress_.is_milestone = false;
    if (options_.on_progress) options_.on_progress(progress_);
  });
}

void Session::set_journal(Checker::Journal journal) {
  const std::scoped_lock lock(progress_mutex_);
  journal_ = std::move(journal);
}

void Session::diagnose(Sequel sequel, bool needs_graph) {
  // A user's own oracle must accept the original before it is shown anything else.
  sequel_ = options_.predicate || !options_.test.empty() ? Sequel::none : sequel;
  if (is_program(options_)) {
    examine_program(needs_graph);
  } else {
    bench();
    announce("loading");
    examine_saved_model(kind_of(options_.source) == SourceKind::capture ? GradMode::known
                                                                        : GradMode::unknown);
    findings_.compared = {1, 1, 1, options_.grad ? 1 : 0};
  }
  has_verdict_ = true;
}

void Session::examine_saved_model(GradMode grad_mode) {
  const Program model = load_model(*bench_);
  if (model.op_count() == 0) {
    throw Error(model.outputs.empty()
                    ? "the model returns no tensor and changes none, so there is nothing to compare"
                    : "the model runs no op, so there is nothing to compile");
  }
  if (options_.grad && model.differentiable.empty()) {
    throw Error("--grad: no input or parameter of the model requires grad");
  }
  examine(model, grad_mode);
}

Outcome Session::examine(const Program& model, GradMode grad_mode) {
  findings_.before = Extent::of(model);
  findings_.target = target_of(bench_->options());
  findings_.device = bench_->options().device;
  if (!checker_) start_checking(model);
  announce("checking");
  auto diagnosis = torch_reduce::diagnose(model, grad_mode, findings_.target, *checker_,
                                          bench_->tools(), sequel_);
  if (diagnosis.outcome.verdict != Verdict::match) findings_.outcome = diagnosis.outcome;
  findings_.failing = std::move(diagnosis.failing);
  if (bench_->has_own_oracle() && !findings_.failing) {
    findings_.outcome.message = "the test does not accept the original model";
  }
  if (findings_.failing && findings_.failing->program.outputs != model.outputs) {
    findings_.notes.emplace_back(
        "The model's own rounding noise hides this fault. It shows in a part of the model.");
  }
  return diagnosis.outcome;
}

void Session::explain(const Program* original) {
  if (!findings_.failing) return;
  announce("explaining");
  findings_.explanation = {};
  const ExplainRequest request{*findings_.failing, original, bench_->other_device(),
                               !bench_->has_own_oracle()};
  torch_reduce::explain(request, findings_.target, *checker_, bench_->tools(),
                        findings_.explanation);
  compare_versions();
}

void Session::compare_versions() {
  if (options_.pythons.size() < 2 || bench_->has_own_oracle() || !findings_.failing) return;
  std::vector<Trial> trials = {{"PyTorch " + findings_.pytorch, Trial::Result::fails}};
  for (auto python = options_.pythons.begin() + 1; python != options_.pythons.end(); ++python) {
    ForkServer& server = machine_.server(*python, "");
    const auto version = "PyTorch " + server.greeting(bench_->stop()).version;
    CompilerOracle oracle(machine_.site(), server, options_.setup);
    Checker checker(oracle, machine_.site().store(), 1, bench_->stop());
    Experiment experiment(checker, bench_->tools(), findings_.target, findings_.failing->symptom);
    trials.push_back(experiment.run({{version, findings_.failing->program}})[0]);
    ++earlier_checks_;
  }
  auto text = "fails on " + in_words(changes_with(trials, Trial::Result::fails));
  for (const auto& [result, remark] : {std::pair{Trial::Result::passes, "is fine"},
                                       {Trial::Result::other_fault, "fails in another way"},
                                       {Trial::Result::invalid, "could not be checked"}}) {
    for (const auto& version : changes_with(trials, result)) {
      text += fmt::format("; {} {}", version, remark);
    }
  }
  findings_.explanation.conditions.push_back({"version", "the version", text, true, trials});
}

void Session::announce(std::string phase, bool is_milestone) {
  const Findings& now = findings();
  const Extent size = now.failing ? Extent::of(now.failing->program) : now.before;
  const std::scoped_lock lock(progress_mutex_);
  progress_ = {std::move(phase), {size.ops, size.elements}, now.checks, now.seconds, is_milestone};
  if (options_.on_progress) options_.on_progress(progress_);
}

Findings& Session::findings() {
  const std::scoped_lock lock(progress_mutex_);
  findings_.checks = earlier_checks_ + (checker_ ? checker_->count() : 0);
  findings_.seconds = Seconds(Clock::now() - start_).count();
  findings_.checking_seconds = checking_seconds_;
  return findings_;
}

void Session::resume(Findings earlier) {
  earlier.target = findings_.target;
  earlier.device = findings_.device;
  earlier_checks_ = earlier.checks;
  start_ -= std::chrono::duration_cast<Clock::duration>(Seconds(earlier.seconds));
  findings_ = std::move(earlier);
  has_verdict_ = true;
}

Result Session::result() {
  Json json = to_result(findings(), machine_.site().store());
  if (!has_verdict_) json["verdict"] = nullptr;
  return result_from(json);
}

Result result_from(const Json& json) {
  const auto text = [](const Json& field) {
    return field.is_string() ? field.get<std::string>() : "";
  };
  const auto size = [](const Json& field) { return Size{field.at("ops"), field.at("elements")}; };
  Result result{.status = json.at("status"),
                .verdict = text(json.at("verdict")),
                .kind = json.at("symptom").is_null() ? "" : text(json["symptom"].at("kind")),
                .message = json.at("message"),
                .before = size(json.at("before")),
                .after = size(json.at("after")),
                .checks = json.at("checks"),
                .seconds = json.at("seconds"),
                .first_failing_stage = text(json.at("first_failing_stage")),
                .notes = json.at("notes"),
                .json = to_text(json, 2)};
  for (const auto& condition : json.at("conditions")) {
    result.conditions.push_back({condition.at("factor"), condition.at("text")});
  }
  return result;
}

}  // namespace torch_reduce
