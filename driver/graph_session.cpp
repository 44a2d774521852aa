#include "driver/graph_session.h"

#include "graph/footprint.h"
#include "oracles/backend.h"
#include "oracles/candidate_text.h"
#include "oracles/fresh_run.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr int64_t kUsualBytes = 256 << 20;
constexpr int kRunsForRate = 200;
constexpr int kRunsForSteadyFault = 20;

/// What verdicts depend on, apart from the candidate and its target.
std::string circumstances(const Options& options, const std::string& pytorch) {
  std::string text = to_text({pytorch, options.test, options.timeout});
  if (!options.setup.empty()) text += digest(read_file(options.setup));
  // The scripts that a test names, here in the user's folder.
  for (const fs::path word : split(options.test, ' ')) {
    std::error_code too_long;
    if (word.is_relative() && fs::is_regular_file(word, too_long)) text += digest(read_file(word));
  }
  return text;
}

}  // namespace

GraphSession::GraphSession(const RunContext& context, bool of_program)
    : context_(context),
      workers_(context.servers, context.options, of_program, context.monitor.stop()) {}

GraphChecker& GraphSession::checker_for(const Graph& graph) {
  if (checker_) return *checker_;
  const Options& options = context_.options;
  const bool is_own = has_own_oracle(options);
  // A large candidate keeps others waiting, so the jobs need only suit the small ones that follow.
  const auto capacity = ServerPool::capacity(device_of(graph), workers_.gpus(), options,
                                             is_own ? bytes_to_check(graph) : kUsualBytes);
  start_checker(is_own ? start_own_oracle() : start_compiler_oracle(device_of(graph), capacity),
                capacity.jobs);
  return checker();
}

void GraphSession::start_ahead_on_gpu() {
  if (checker_ || has_own_oracle(context_.options) || workers_.gpus().size() != 1 ||
      workers_.device() != "cuda") {
    return;
  }
  const auto capacity =
      ServerPool::capacity("cuda", workers_.gpus(), context_.options, kUsualBytes);
  if (capacity.has_ample_room())
    start_checker(start_compiler_oracle("cuda", capacity), capacity.jobs);
}

void GraphSession::start_checker(Oracle& oracle, int jobs) {
  checker_.emplace(oracle, context_.workspace().store(), jobs, workers_.stop(),
                   circumstances(context_.options, workers_.pytorch()));
  context_.monitor.follow(*checker_);
}

Oracle& GraphSession::start_own_oracle() {
  const Options& options = context_.options;
  const auto write = [this](const Graph& candidate, const Target& target, const fs::path& folder) {
    const std::string& format = context_.options.candidate_format;
    if (format != "pt2") write_model_files(candidate, folder, workers_);
    try {
      if (format != "pt") write_exported_files(candidate, folder, workers_);
    } catch (const Error& problem) {
      // A test that reads model.pt must not depend on what torch.export takes.
      if (format == "pt2" || problem.cause() != Cause::input) throw;
    }
    write_reproducer_files({candidate, {.kind = Kind::custom}}, target, style_for(context_.options),
                           folder / "repro.py", workers_);
  };
  auto still_fails =
      shell_test(context_.workspace(), options.test, fs::current_path(), timeout_of(options));
  if (options.predicate) {
    still_fails = [ask = options.predicate](const fs::path& folder, auto&) { return ask(folder); };
  }
  return own_oracle_.emplace(context_.workspace(), write, still_fails);
}

Oracle& GraphSession::start_compiler_oracle(const std::string& device,
                                            const ServerPool::Capacity& capacity) {
  const Options& options = context_.options;
  const auto start = [&](std::optional<CompilerOracle>& oracle, ForkServer& server) -> auto& {
    oracle.emplace(context_.workspace(), server, options.setup, workers_.isolation(), capacity.gpus)
        .set_timeout(timeout_of(options));
    return *oracle;
  };
  workers_.server().greeting(workers_.stop());
  CompilerOracle& oracle = start(compiler_oracle_, workers_.server());
  oracle.set_memory(capacity.bytes);
  if (options.explain && capacity.jobs > 1) spare_workers_ = capacity.spare_workers;
  oracle.start_workers(capacity.jobs);
  // An explanation tries the CPU, whose compiler takes longer to start than all other trials.
  if (options.explain && capacity.jobs >= search::kLeastJobsToSpare && device != "cpu" &&
      Backend::named(options.backend).builds_kernels) {
    oracle.leave_cpu_to(start(cpu_oracle_, workers_.server_for_cpu()));
  }
  return oracle;
}

void GraphSession::end_workers() {
  if (compiler_oracle_) compiler_oracle_->end_workers();
}

void GraphSession::keep_spare_workers() {
  if (compiler_oracle_) compiler_oracle_->keep_spares(spare_workers_);
}

bool GraphSession::has_jobs_to_spare(const Failing& failing) const {
  // Busy cores make a race rarer, whereas a GPU gives each kernel its turn.
  const bool is_undisturbed =
      runs_to_show(failing.symptom) == 1 || device_of(failing.test_case) != "cpu";
  return compiler_oracle_ && checker_.value().has_jobs_to_spare(failing.symptom) &&
         !is_heavy(failing.test_case) && is_undisturbed;
}

void GraphSession::anticipate(const Failing& likely, const Target& target,
                              const ReproducerStyle& style) {
  const Symptom& symptom = likely.symptom;
  const bool is_steady =
      runs_to_show(symptom) == 1 && symptom.kind != Kind::hang && !disturbs_gpu(symptom);
  if (!compiler_oracle_ || checker().jobs() < 2 || !is_steady || is_heavy(likely.test_case) ||
      !context_.workspace().obstacle_to_isolation().empty()) {
    return;
  }
  environment();
  begin_run(likely, target, style);
  if (symptom.difference) checker().start(likely.test_case, target_for_details(symptom, target));
}

std::future<Outcome>& GraphSession::begin_run(const Failing& failing, const Target& target,
                                              const ReproducerStyle& style) {
  const Workspace& workspace = context_.workspace();
  auto [identity, saved] = write_reproducer(failing, target, style, workspace);
  for (const Base& base : saved) identity += to_text({base.fill.file, base.dtype, base.sizes});
  auto& begun = fresh_runs_[identity];
  if (begun.valid()) return begun;
  // The files are written at once, while the store still has their tensors.
  const auto folder = std::make_shared<TemporaryFolder>(workspace.scratch());
  write_reproducer_files(failing, target, style, folder->path() / "repro.py", workers_);
  const FreshRun run{.files = {folder->path() / "repro.py"},
                     .python = context_.python(),
                     .environment = workers_.server().greeting(workers_.stop()).environment,
                     .isolation = workers_.isolation_for_edits(),
                     .limit = Seconds(style.timeout) + kFreshStart};
  return begun = std::async(std::launch::async, [run, folder, &workspace, stop = workers_.stop()] {
           return run_fresh(run, workspace, stop);
         });
}

std::shared_future<std::string> GraphSession::environment() {
  if (!environment_.valid()) {
    environment_ = std::async(std::launch::async, &ForkServer::describe_environment,
                              &workers_.server(), workers_.stop());
  }
  return environment_;
}

Target target_for_details(const Symptom& symptom, const Target& of_search) {
  Target target = target_for(symptom, of_search);
  target.figures = target.details = true;
  const bool is_race = symptom.kind == Kind::nondeterministic;
  target.most_runs = std::max(target.most_runs, is_race ? kRunsForRate : kRunsForSteadyFault);
  return target;
}

}  // namespace torch_reduce
