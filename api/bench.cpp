#include "api/bench.h"

#include "api/options.h"
#include "api/reproducer_files.h"
#include "graph/footprint.h"
#include "oracles/backend.h"
#include "oracles/candidate_text.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr int64_t kUsualBytes = 256 << 20;
constexpr int kLeastJobsToSpare = 4;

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

std::string start_checking(Bench& bench, const Program& program, const Options& options,
                           const Machine& machine, Monitor& monitor) {
  Crew& crew = *bench.crew;
  // A large candidate keeps others waiting, so the jobs need only suit the small ones that follow.
  const int64_t bytes_per_job = has_own_oracle(options) ? bytes_to_check(program) : kUsualBytes;
  const auto [jobs, room] =
      machine.capacity(device_of(program), options.jobs, bytes_per_job, crew.stop());
  const ReproducerStyle style = style_for(options);
  const Seconds timeout(style.timeout);
  Oracle* oracle = nullptr;
  const std::string& pytorch = crew.pytorch();
  if (has_own_oracle(options)) {
    const auto write = [&crew, style, format = options.candidate_format](
                           const Program& candidate, const Target& target, const fs::path& folder) {
      if (format != "pt2") write_model_files(candidate, folder, crew);
      try {
        if (format != "pt") write_exported_files(candidate, folder, crew);
      } catch (const Error& problem) {
        // A test that reads model.pt must not depend on what torch.export takes.
        if (format == "pt2" || problem.cause() != Cause::input) throw;
      }
      write_reproducer_files({candidate, {.kind = Kind::custom}}, target, style,
                             folder / "repro.py", crew);
    };
    auto still_fails = shell_test(crew.site(), options.test, fs::current_path(), timeout);
    if (options.predicate) {
      still_fails = [ask = options.predicate](const fs::path& folder, auto&) {
        return ask(folder);
      };
    }
    oracle = &bench.own_oracle.emplace(crew.site(), write, still_fails);
  } else {
    crew.server().greeting(crew.stop());
    oracle =
        &bench.compiler_oracle.emplace(crew.site(), crew.server(), options.setup, crew.isolation());
    bench.compiler_oracle->set_timeout(timeout);
    bench.compiler_oracle->set_room(room);
    bench.compiler_oracle->start_workers(jobs);
    // An explanation tries the CPU, whose compiler takes longer to start than all other trials.
    if (options.explain && jobs >= kLeastJobsToSpare && device_of(program) != "cpu" &&
        Backend::named(options.backend).builds_kernels) {
      bench.cpu_oracle.emplace(crew.site(), crew.server_for_cpu(), options.setup, crew.isolation())
          .set_timeout(timeout);
      bench.compiler_oracle->leave_cpu_to(*bench.cpu_oracle);
    }
  }
  monitor.follow(bench.checker.emplace(*oracle, crew.site().store(), jobs, crew.stop(),
                                       circumstances(options, pytorch)));
  return pytorch;
}

}  // namespace torch_reduce
