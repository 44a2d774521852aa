#include "api/verification.h"

#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

// Beyond the check's own limit, a fresh process must import PyTorch and start its compiler.
constexpr Seconds kStart{300};
constexpr Seconds kLongestSanitizerRun{1800};
constexpr size_t kMostSanitizerLines = 60;

}  // namespace

std::optional<ReproducerStyle> verify(const Failing& failing, const Target& target,
                                      ReproducerStyle style, Crew& crew) {
  const Symptom& symptom = failing.symptom;
  // Results that are wrong and different in every run come from stale memory, not from a race.
  const bool likely_stale =
      symptom.kind == Kind::nondeterministic && symptom.failing_runs == symptom.runs;
  for (const bool dirty : {likely_stale, !likely_stale}) {
    style.dirties_memory = dirty;
    const TemporaryFolder folder(crew.site().scratch());
    write_reproducer_files(failing, target, style, folder.path() / "repro.py", crew);
    const Command command{{crew.server().python(), folder.path() / "repro.py"},
                          crew.server().greeting(crew.stop()).environment};
    const auto limit = Seconds(style.timeout) + kStart;
    if (shows_symptom(run_command(command, folder.path(), limit, crew.stop()), failing)) {
      return style;
    }
  }
  return std::nullopt;
}

std::string sanitize(const fs::path& reproducer, const std::string& tool, Crew& crew) {
  Command command{{"compute-sanitizer", "--tool", tool, "--print-limit", "5", "--show-backtrace",
                   "device", crew.server().python(), reproducer},
                  crew.server().greeting(crew.stop()).environment};
  // Inside one of the caching allocator's large blocks, no access is out of bounds.
  command.environment["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1";
  const auto run = run_command(command, crew.site().scratch(), kLongestSanitizerRun, crew.stop());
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
