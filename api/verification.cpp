#include "api/verification.h"

#include "support/error.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

// Beyond the check's own limit, a fresh process must import PyTorch and start its compiler.
constexpr Seconds kStart{300};
constexpr Seconds kLongestSanitizerRun{1800};
constexpr size_t kMostSanitizerLines = 60;

std::string identity_of(const Failing& failing, const Target& target, const ReproducerStyle& style,
                        const Site& site) {
  auto [text, saved] = write_reproducer(failing, target, style, site);
  for (const Base& base : saved) text += to_text({base.fill.file, base.dtype, base.sizes});
  return text;
}

/// The files are written at once, while the store still has their tensors.
std::future<IsolatedRun> start_run(const Failing& failing, const Target& target,
                                   const ReproducerStyle& style, Crew& crew) {
  const auto folder = std::make_shared<TemporaryFolder>(crew.site().scratch());
  write_reproducer_files(failing, target, style, folder->path() / "repro.py", crew);
  const Command command{{crew.server().python(), folder->path() / "repro.py"},
                        crew.server().greeting(crew.stop()).environment};
  return std::async(std::launch::async,
                    [command, folder, isolation = crew.isolation_for_edits(),
                     limit = Seconds(style.timeout) + kStart,
                     stop = crew.stop()] { return isolation.run(command, limit, stop); });
}

}  // namespace

std::future<IsolatedRun>& Verifier::begin(const Failing& failing, const Target& target,
                                          const ReproducerStyle& style, Crew& crew) {
  auto& run = begun_[identity_of(failing, target, style, crew.site())];
  if (!run.valid()) run = start_run(failing, target, style, crew);
  return run;
}

std::optional<ReproducerStyle> Verifier::verify(const Failing& failing, const Target& target,
                                                ReproducerStyle style, Crew& crew) {
  const Symptom& symptom = failing.symptom;
  // Results that are wrong and different in every run come from stale memory, not from a race.
  const bool likely_stale =
      symptom.kind == Kind::nondeterministic && symptom.failing_runs == symptom.runs;
  for (const bool dirty : {likely_stale, !likely_stale}) {
    style.dirties_memory = dirty;
    const IsolatedRun run = begin(failing, target, style, crew).get();
    refusals_ = run.refusals;
    if (shows_symptom(run, failing)) return style;
  }
  return std::nullopt;
}

std::string sanitize(const fs::path& reproducer, const std::string& tool, Crew& crew) {
  Command command{{"compute-sanitizer", "--tool", tool, "--print-limit", "5", "--show-backtrace",
                   "device", crew.server().python(), reproducer},
                  crew.server().greeting(crew.stop()).environment};
  // Inside one of the caching allocator's large blocks, no access is out of bounds.
  command.environment["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1";
  const auto run = crew.isolation_for_edits().run(command, kLongestSanitizerRun, crew.stop());
  auto lines = split(run.output, '\n');
  std::erase_if(lines, [](const std::string& line) { return !line.starts_with("========="); });
  if (lines.empty()) {
    throw Error("compute-sanitizer, which comes with the CUDA Toolkit, did not run: " +
                last_lines(run.output, 1));
  }
  if (lines.size() > kMostSanitizerLines) {
    lines.erase(lines.begin() + kMostSanitizerLines, lines.end() - 1);
  }
  return join(lines, "\n");
}

}  // namespace torch_reduce
