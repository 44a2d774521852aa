#pragma once

#include "report/run_folder.h"
#include "session/source_session.h"

namespace torch_reduce {

/// A command as it was first run.
struct UsersCommand {
  Command command;
  std::string backend;  ///< That takes the place of its own; empty for none.
  int64_t max_calls = 0;
};

struct ModelScript {
  std::string text;
  Symptom fault;
};

class ScriptRunner;
class Validator;

/// What a workaround is proven on: a command, or else a model.
struct Original {
  std::optional<UsersCommand> command;
  std::optional<FaultyCommand> first_run;  ///< If this process made that.
  /// Writes the whole model as a reproducer into that folder. Throws Error if it cannot.
  std::function<ModelScript(const fs::path&)> write_model;
  bool fits_beside_search = false;
  std::shared_ptr<Validator> validator;  ///< From `start_proof`.
  std::shared_ptr<ScriptRunner> runner;  ///< From `start_screening`.

  [[nodiscard]] Surroundings surroundings(const fs::path& folder) const {
    return Surroundings::of(folder,
                            command ? command->command.arguments : std::vector<std::string>{});
  }
};

/// A proof begins with a run of the original as it is. That needs no reproducer, so it starts here
/// if the machine has room.
void start_proof(const RunContext& context, const InitialCheck& check, Original& original);

/// The same for the first run of the folder's reproducer, which needs no explanation.
void start_screening(const RunContext& context, const InitialCheck& check,
                     const Reproducer& reproducer, Original& original, const RunFolder& folder);

/// For the folder's reproducer. The best one's patch goes into the folder. Those in the findings,
/// from a run that is being resumed, stand unless the search comes to its end. An interruption
/// leaves what is known by then, and what else goes wrong becomes a note.
Workarounds find_workarounds(const RunContext& context, const Findings& findings,
                             const Original& original, const RunFolder& folder);

}  // namespace torch_reduce
