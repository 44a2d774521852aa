#include "oracles/fresh_run.h"

#include "oracles/scrub.h"
#include "oracles/serialise.h"
#include "oracles/source.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// python/torch_reduce/fresh_run.py leaves the exception that ends the script in `raised_file`.
Outcome ending_of(const IsolatedRun& run, const fs::path& raised_file) {
  if (run.succeeded()) return {};
  if (!run.exit) return {.verdict = Verdict::inconclusive, .message = "it gives no result in time"};
  Outcome outcome{.verdict = Verdict::mismatch};
  if (fs::exists(raised_file)) {
    Raised raised = Json::parse(read_file(raised_file));
    raised.words = scrub(raised.text, {});
    outcome.symptoms.push_back(Symptom::of(raised));
  } else if (contains(run.output, "Timeout (")) {  // The words of Python's faulthandler.
    outcome.symptoms.push_back({.kind = Kind::hang, .message = "it hangs"});
  }
  if (outcome.symptoms.empty() || run.exit->signal != 0) {
    const std::string exit = run.exit->name();
    const auto last_words = run.exit->signal != 0 ? "" : ": " + last_lines(run.output, 1);
    outcome.symptoms.push_back(Symptom::of_crash(exit, "it ends with " + exit + last_words));
  }
  outcome.message = outcome.symptoms.front().message + advice_on(run.refusals);
  return outcome;
}

}  // namespace

Surroundings Surroundings::of(fs::path folder, const std::vector<std::string>& command) {
  Surroundings surroundings{std::move(folder)};
  for (size_t i = 0; i < command.size(); ++i) {
    const std::string& word = command[i];
    const size_t equals = word.starts_with('-') ? word.find('=') : std::string::npos;
    surroundings.variables[kArgumentVariable + std::to_string(i)] =
        equals == std::string::npos ? word : word.substr(equals + 1);
  }
  return surroundings;
}

Outcome run_fresh(const FreshRun& run, const Workspace& workspace, const std::stop_token& stop) {
  const TemporaryFolder own(workspace.scratch());
  const fs::path raised_file = own.path() / "raised.json";
  Isolation isolation = run.isolation.sharing(own.path());
  fs::path script = run.files.front();
  fs::path folder = run.surroundings.folder;
  if (folder.empty()) {
    fs::create_directory(folder = own.path() / "empty");
  } else if (isolation.is_on()) {
    // Only in isolation can it lie beside the user's files, where `__file__` leads to them.
    folder = fs::weakly_canonical(folder);
    for (const fs::path& file : run.files) {
      if (file != folder / file.filename())
        isolation = isolation.placing(file, folder / file.filename());
    }
    script = folder / script.filename();
  }
  Command command = workspace.python_command(
      run.python, "fresh_run",
      {script, raised_file, run.has_own_graph_caches ? own.path() / "caches" : ""});
  command.environment = run.environment;
  command.environment.insert(run.surroundings.variables.begin(), run.surroundings.variables.end());
  command.folder = folder;
  return ending_of(isolation.run(command, run.limit, stop), raised_file);
}

}  // namespace torch_reduce
