#include "oracles/file_oracle.h"

#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {

FileOracle::FileOracle(const Workspace& workspace, WriteFiles write_files, StillFails still_fails)
    : workspace_(workspace),
      write_files_(std::move(write_files)),
      still_fails_(std::move(still_fails)) {}

Outcome FileOracle::check(const Graph& graph, const Target& target, const std::stop_token& stop) {
  const TemporaryFolder folder(workspace_.scratch());
  bool fails = false;
  try {
    write_files_(graph, target, folder.path());
    fails = still_fails_(folder.path(), stop);
  } catch (const Error& problem) {
    if (problem.cause() == Cause::cannot_write) throw;
    return {.verdict = Verdict::tool_failure, .message = problem.what()};
  }
  // A test that was stopped, or that raised and so stopped the run, has said nothing.
  if (stop.stop_requested()) throw Stopped();
  if (!fails) return {};
  return {.verdict = Verdict::mismatch,
          .symptoms = {{.kind = Kind::custom, .message = "the user's own test finds a fault"}}};
}

FileOracle::StillFails shell_test(const Workspace& workspace, const std::string& command,
                                  const fs::path& home, Seconds timeout) {
  return [&workspace, command, home, timeout](const fs::path& folder, const std::stop_token& stop) {
    for (const auto& entry : fs::directory_iterator(home)) {
      const auto name = entry.path().filename();
      if (contains(command, name.string()) && !fs::exists(folder / name)) {
        fs::create_symlink(entry.path(), folder / name);
      }
    }
    std::error_code too_long;
    const bool is_program = fs::is_regular_file(home / command, too_long);
    Command test{{"/bin/sh", "-c", command, "sh"}, workspace.environment(), folder};
    if (is_program) test.arguments = {home / command};
    for (const char* file : {"model.pt", "inputs.pt", "repro.py"}) {
      test.arguments.push_back(folder / file);
    }
    const auto run = run_command(test, workspace.scratch(), timeout, stop);
    // The shell's statuses for a command that it cannot start or find.
    if (run.exit && (run.exit->status == 126 || run.exit->status == 127)) {
      throw Error("the test cannot be started: " + last_lines(run.output, 1));
    }
    if (!run.succeeded() && contains(run.output, "module 'torch.jit' has no attribute 'load'")) {
      throw Error(
          "PyTorch 2.16 removed torch.jit.load: have the test use torch.export.load on the "
          "model.pt2 beside model.pt");
    }
    return run.succeeded();
  };
}

}  // namespace torch_reduce
