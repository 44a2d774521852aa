#include "api/reduction.h"

#include <fmt/format.h>

#include <future>

#include "api/options.h"
#include "api/session.h"
#include "api/verification.h"
#include "graph/serialise.h"
#include "oracles/serialise.h"
#include "report/reports.h"
#include "report/run_folder.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

// Larger programs are not the same ops as the result, so their sizes explain nothing about it.
constexpr int64_t kMostOpsOfOriginal = 40;
constexpr int kMostStepsBack = 4;
constexpr double kLeastAdaptiveTimeout = 120;

/// One run from a verdict to the files in its folder.
class Reduction {
 public:
  Reduction(Machine& machine, const Options& options, const RunFolder& folder)
      : session_(machine, options), folder_(folder), site_(machine.site()) {}

  Result run(const Json& saved) {
    session_.attempt([&] {
      style_ = session_.open().reproducer_style();
      if (saved.is_null() ? !begin() : !resume(saved)) return;
      reduce();
      finish();
    });
    if (session_.has_verdict() && (is_published_ || !findings().failing)) write_results();
    Result result = session_.result();
    if (is_published_) result.reproducer = folder_.path() / "repro.py";
    return result;
  }

 private:
  Findings& findings() { return session_.findings(); }
  Workbench& bench() { return session_.bench(); }

  bool begin() {
    session_.diagnose();
    const Options& options = bench().options();
    if (!findings().failing && bench().has_own_oracle()) {
      throw Error(
          "the test does not accept the original model. It must exit 0, or return true, "
          "while the fault is there.");
    }
    folder_.clear({options.source, options.inputs});
    if (!findings().failing) return false;
    keep_journal();
    if (!options.timeout && findings().failing->symptom.kind != Kind::hang) {
      // A part of the model that takes far longer than the whole is stuck.
      const double limit = std::max(kLeastAdaptiveTimeout, 5 * findings().outcome.seconds);
      bench().compiler_oracle().set_timeout(Seconds(limit));
    }
    accept(*findings().failing, false);
    return true;
  }

  Program restored(const Json& saved) {
    Program program = parse_program(to_text(saved));
    bench().prepare_for(program);
    const auto typed = bench().native().typed(program);
    if (!typed)
      throw Error("the program saved in " + folder_.path().string() + " does not run here");
    return *typed;
  }

  bool resume(const Json& saved) {
    folder_.restore_tensors(site_.store());
    Findings earlier{.source = saved.at("source"),
                     .before = {saved.at("before").at(0), saved.at("before").at(1)},
                     .checks = saved.at("checks"),
                     .seconds = saved.at("seconds"),
                     .outcome = {.verdict = Verdict::mismatch},
                     .failing = Failing{restored(saved.at("program")), saved.at("symptom")},
                     .notes = saved.at("notes")};
    if (!saved.at("original").is_null()) original_ = restored(saved["original"]);
    changed_tensors_ = saved.at("changed_tensors");
    history_ = {*earlier.failing};
    session_.resume(std::move(earlier));
    session_.start_checking(history_[0].program);
    folder_.replay_checks(
        [&](auto& key, auto& outcome) { session_.checker().remember(key, outcome); });
    keep_journal();
    publish(history_[0]);
    return true;
  }

  void keep_journal() {
    session_.journal = [this](auto& key, auto& outcome) { folder_.log_check(key, outcome); };
  }

  void accept(const Failing& failing, bool changes_tensors) {
    changed_tensors_ = changed_tensors_ || changes_tensors;
    if (!changed_tensors_ && failing.program.op_count() <= kMostOpsOfOriginal)
      original_ = failing.program;
    if (history_.empty() || failing.program.op_count() < history_.back().program.op_count()) {
      findings().checks_for_ops = findings().checks;
      findings().seconds_for_ops = findings().seconds;
    }
    history_.push_back(failing);
    publish(failing);
  }

  /// Makes this the result on disk. An interruption leaves the one before.
  void publish(const Failing& failing) {
    std::string text;
    folder_.publish(
        [&](const fs::path& staging) {
          text = bench().write_reproducer_files(failing, style_, staging / "repro.py");
          write_model(failing.program, staging);
        },
        {style_.data, "model.pt", "inputs.pt"});
    is_published_ = true;
    findings().failing = failing;
    findings().reproducer = text;
    findings().companions.clear();
    for (const auto& file : companion_files(bench().options(), site_.installation())) {
      findings().companions.push_back(file.filename());
    }
    std::vector<const Program*> programs = {&failing.program};
    if (original_) programs.push_back(&*original_);
    const Findings& now = findings();
    folder_.save_state({{"options", saved_options(bench().options(), site_.installation())},
                        {"source", now.source},
                        {"before", {now.before.ops, now.before.elements}},
                        {"checks", now.checks},
                        {"seconds", now.seconds},
                        {"notes", now.notes},
                        {"program", failing.program},
                        {"symptom", failing.symptom},
                        {"original", original_},
                        {"changed_tensors", changed_tensors_}},
                       programs, site_.store());
    write_results();
  }

  void write_model(const Program& program, const fs::path& folder) {
    std::erase_if(findings().notes, [](auto& note) { return note.starts_with("No model.pt"); });
    try {
      bench().write_model_files(program, folder);
    } catch (const Error& problem) {
      if (std::string_view(problem.what()).starts_with("cannot write")) throw;
      findings().notes.push_back(
          fmt::format("No model.pt: TorchScript cannot hold this program ({}).", problem.what()));
    }
  }

  void write_results() {
    const Json result = to_result(findings(), site_.store());
    folder_.publish([&](const fs::path& staging) {
      write_file(staging / "result.json", to_text(result, 2) + "\n");
      if (findings().failing) write_report_files(result, staging, site_.installation());
    });
  }

  void reduce() {
    session_.announce("reducing");
    const EngineEvents events{
        .on_pass = [&](const Pass& pass) { session_.announce(std::string(pass.name), false); },
        .on_smaller =
            [&](const Failing& failing, const Pass& pass) {
              accept(failing, pass.changes_tensors);
              session_.announce(std::string(pass.name));
            }};
    Engine(session_.checker(), bench().tools(), findings().target, events).reduce(history_.back());
  }

  void finish() {
    if (!bench().has_own_oracle()) {
      auto environment = std::async(std::launch::async, [&] { return collect_environment(); });
      gather_details();
      verify_or_step_back();
      findings().environment = environment.get();
      if (history_.back().symptom.kind == Kind::gradient) reduce_backward();
      run_sanitizer();
      write_results();
    }
    if (!bench().options().explain) return;
    const bool differs = original_ && changed_tensors_ &&
                         original_->input_elements() != history_.back().program.input_elements();
    session_.explain(differs ? &*original_ : nullptr);
  }

  std::string collect_environment() {
    const auto reply =
        bench().start_python_worker()->ask({{"task", "environment"}}, Seconds(120), bench().stop());
    return reply.end == Worker::Reply::End::answered ? reply.message.value("text", "") : "";
  }

  /// One more check, for the generated code and a better estimate of a failure rate.
  void gather_details() {
    constexpr int kRunsForRate = 200;
    Failing& last = history_.back();
    if (!last.symptom.difference) return;
    Target target = target_for(last.symptom, findings().target);
    target.details = true;
    if (last.symptom.kind == Kind::nondeterministic) {
      target.most_runs = std::max(target.most_runs, kRunsForRate);
    }
    const Outcome outcome = session_.checker().check(last.program, target);
    if (const auto* symptom = outcome.find(last.symptom)) last.symptom = *symptom;
    findings().kernel = outcome.kernel;
    findings().dynamo_says_same = outcome.dynamo_says_same;
  }

  /// A fault can depend on the state of a worker. When in doubt, the larger program is kept.
  void verify_or_step_back() {
    session_.announce("verifying");
    size_t index = history_.size() - 1;
    for (int step = 0; step <= kMostStepsBack; ++step) {
      if (const auto style = verify(history_[index], style_, bench())) {
        if (step > 0) {
          findings().notes.emplace_back(
              "A smaller program failed in a worker but not in a fresh process, so this one is "
              "kept.");
          findings().kernel.clear();
        }
        style_ = *style;
        history_.resize(index + 1);
        findings().verified = true;
        publish(history_.back());
        return;
      }
      if (index == 0) break;
      index -= std::min(index, size_t{1} << step);
    }
    findings().verified = false;
    findings().notes.emplace_back("repro.py failed in the workers, but not in a fresh process.");
  }

  /// Looks for the fault among the calls that autograd makes, as a program of their own.
  void reduce_backward() {
    session_.announce("backward");
    Target target = findings().target;
    target.gradients = false;
    Program backward;
    try {
      backward = bench().native().backward_of(history_.back().program);
    } catch (const Error& problem) {
      findings().notes.push_back(fmt::format("No repro_backward.py: {}.", problem.what()));
      return;
    }
    if (backward.op_count() == 0) return;
    const Outcome outcome = session_.checker().check(backward, target);
    const Symptom* symptom =
        outcome.find({.kind = Kind::value, .is_rounding = history_.back().symptom.is_rounding});
    if (symptom == nullptr) return;
    const Failing reduced =
        Engine(session_.checker(), bench().tools(), target).reduce({backward, *symptom});
    ReproducerStyle style = style_;
    style.data = "data_backward.pt";
    if (const auto verified = verify(reduced, style, bench())) {
      folder_.publish([&](const fs::path& staging) {
        findings().backward_reproducer =
            bench().write_reproducer_files(reduced, *verified, staging / "repro_backward.py");
      });
    }
  }

  void run_sanitizer() {
    const auto& tool = bench().options().sanitize;
    if (tool.empty()) return;
    session_.announce("sanitizing");
    try {
      findings().sanitizer_findings = sanitize(folder_.path() / "repro.py", tool, bench());
      findings().sanitizer = tool;
    } catch (const Error& problem) {
      findings().notes.emplace_back(problem.what());
    }
  }

  Session session_;
  const RunFolder& folder_;
  const Site& site_;
  ReproducerStyle style_;
  std::vector<Failing> history_;     // Each accepted program, the best last.
  std::optional<Program> original_;  // The smallest that still has the user's own tensors.
  bool changed_tensors_ = false;
  bool is_published_ = false;
};

}  // namespace

Result reduce_on(Machine& machine, const Options& given) {
  const Installation& installation = machine.site().installation();
  const Options options = checked(given, installation);
  if (!fs::is_directory(options.source)) {
    const RunFolder folder(options.output);
    return Reduction(machine, options, folder).run(nullptr);
  }
  if (!RunFolder::holds_run(options.source)) {
    throw Error(options.source.string() +
                " is a folder, but not that of an earlier run. For a "
                "folder of models, use torch-reduce batch.");
  }
  const RunFolder folder(options.source);
  const Json saved = folder.load_state();
  try {
    const Options resumed = resumed_options(options, saved.at("options"), folder.path());
    return Reduction(machine, checked(resumed, installation), folder).run(saved);
  } catch (const Json::exception& problem) {
    throw Error("the saved run in " + options.source.string() + " is damaged: " + problem.what());
  }
}

}  // namespace torch_reduce
