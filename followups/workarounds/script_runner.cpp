#include "followups/workarounds/script_runner.h"

#include "support/text.h"

namespace torch_reduce {
namespace {

/// A script runs its setup file by itself.
RunContext without_setup(RunContext context) {
  context.options.setup.clear();
  return context;
}

}  // namespace

ScriptRunner::ScriptRunner(const RunContext& context, const InitialCheck& check,
                           const Surroundings& surroundings)
    : stop_(context.monitor.stop()),
      scratch_(context.workspace().scratch()),
      session_(without_setup(context), check, surroundings) {}

search::Check ScriptRunner::check_of(const Source& source, question::Run run,
                                     const Symptom& fault) {
  run.text = source.text;
  return {to_text(run), [this, source, run, fault](const std::stop_token& stop) {
            const auto result = session_.oracle().run(run, source, stop);
            Outcome outcome = outcome_of(result);
            if (result.is_check && !ends_program(fault.kind)) outcome.symptoms = {fault};
            return outcome;
          }};
}

ScriptRunner::Profile ScriptRunner::start_profile(const Source& source, const Symptom& fault,
                                                  bool tells_passes) {
  const fs::path events = scratch_.path() / (digest(source.text) + ".events");
  const question::Run run{.unpatched = source.text, .events = events, .tells_passes = tells_passes};
  return {checker().start(check_of(source, run, fault)), events};
}

fs::path ScriptRunner::new_folder() {
  auto folder = scratch_.path() / std::to_string(++folders_);
  fs::create_directory(folder);
  return folder;
}

}  // namespace torch_reduce
