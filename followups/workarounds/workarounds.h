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

  [[nodiscard]] Surroundings surroundings(const fs::path& folder) const {
    return Surroundings::of(folder,
                            command ? command->command.arguments : std::vector<std::string>{});
  }
};

/// A proof begins with a run of the original as it is. That needs no reproducer, so it starts here
/// if the machine has room.
void start_proof(const RunContext& context, const InitialCheck& check, Original& original);

struct WorkaroundsFound {
  Workarounds workarounds;
  bool is_complete = false;
  std::shared_ptr<ScriptRunner> files;  ///< It holds their patches.
};

/// For the reproducer in that folder, to which it writes nothing. A valid `cause` stands for the
/// findings' explanation. An interruption leaves what is known by then, and what else goes wrong
/// becomes a note.
WorkaroundsFound find_workarounds(const RunContext& context, const Findings& findings,
                                  const Original& original, const fs::path& folder,
                                  const std::shared_future<Explanation>& cause = {});

/// The best one's patch goes into the folder. The `earlier` ones, from a run that is being resumed,
/// stand unless the search has come to its end.
Workarounds publish_workarounds(const WorkaroundsFound& search, const Workarounds& earlier,
                                const Original& original, const RunFolder& folder);

}  // namespace torch_reduce
