#include "workers/workspace.h"

#include "isolation/policy.h"
#include "support/text.h"

namespace torch_reduce {

Workspace::Workspace(const fs::path& cache, bool lasts)
    : store_(scratch() / "store"),
      cache_(cache.empty() ? scratch() / "cache" : fs::absolute(cache)),
      has_lasting_cache_(lasts && cache.empty()) {
  fs::create_directories(cache_);
}

Environment Workspace::environment() const {
  return {
      // Inductor keeps its precompiled headers under TMPDIR, wherever its cache is.
      {"TMPDIR", cache_},
      {"TORCHINDUCTOR_CACHE_DIR", cache_ / "inductor"},
      {"TRITON_CACHE_DIR", cache_ / "triton"},
      // What remains is the cache of kernels by their source text.
      {"TORCHINDUCTOR_FX_GRAPH_CACHE", "0"},
      {"TORCHINDUCTOR_AUTOGRAD_CACHE", "0"},
      {"TORCH_DYNAMO_AUTOMATIC_DYNAMIC_LOCAL_PGO", "0"},
      // Checks run side by side, so each keeps to one core unless it is alone, and never spins.
      {"TORCHINDUCTOR_COMPILE_THREADS", "1"},
      {"OMP_WAIT_POLICY", "PASSIVE"},
      // A process that has not initialised CUDA can still fork.
      {"PYTORCH_NVML_BASED_CUDA_CHECK", "1"},
      {"TORCH_REDUCE_BYTECODE", bytecode()},
      {"PYTHONWARNINGS", "ignore"},
  };
}

Command Workspace::python_command(const std::string& python, const std::string& module,
                                  const std::vector<std::string>& arguments) const {
  Command command{{python, installation_.package / "launch.py", module}, environment()};
  command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
  return command;
}

fs::path Workspace::bytecode() const {
  return scratch() / "bytecode";
}

fs::path Workspace::isolator() const {
  return installation_.package / "bin/torch-reduce-isolate";
}

const std::string& Workspace::obstacle_to_isolation() const {
  std::call_once(isolation_tried_, [this] {
    const TemporaryFolder folder(scratch());
    isolation::write_policy(folder.path(), {});
    const Command trial{.arguments = {isolator(), folder.path(), "/bin/sh", "-c", ": >x && ls x"},
                        .folder = folder.path()};
    const Finished run = run_command(trial, scratch(), Seconds(60), {});
    if (run.succeeded() && !fs::exists(folder.path() / "x")) return;
    const bool has_reason = !run.succeeded() && !run.output.empty();
    obstacle_to_isolation_ = has_reason ? last_lines(run.output, 1) : "a trial of it has failed";
  });
  return obstacle_to_isolation_;
}

}  // namespace torch_reduce
