#pragma once

#include "oracles/reruns.h"
#include "session/monitor.h"
#include "torch_reduce/torch_reduce.h"
#include "workers/workspace.h"

namespace torch_reduce {

/// The verdict on the user's own program, from runs of it alone.
struct ProgramVerdict {
  /// Its `fault` is the first difference, wherever that showed. Without one, it may have compared
  /// nothing: see `require_comparison`.
  Watched run;
  std::string failure;  ///< How it ends badly after it has exported models, which may be why.
  /// The program failed in our own code, and passes unwatched. Only a capture can prove the fault.
  bool is_doubtful = false;
  bool is_by_program_check = false;  ///< Every graph was right, so none of them keeps the fault.
  bool is_by_tracing = false;        ///< No compiler is at fault, so there is nothing to reduce.
  int runs_at_once = 1;              ///< How many reruns the machine has room for.
  std::vector<std::string> notes;
  std::shared_ptr<TemporaryFolder> files;  ///< Of the captures.
  std::shared_ptr<Reruns> reruns;          ///< Null where the machine cannot isolate them.
};

Command command_of(const Options& options, const Installation& installation);
/// The backend to put in the place of the program's; empty for none.
std::string backend_in_program(const Options& options);

/// Whether the options put something other than the program's own compiler under test.
bool replaces_compiler(const Options& options);
/// Whether they ask for more than the program does, so that each of its graphs must be examined.
bool goes_beyond_program(const Options& options);

/// Runs the script or command under the graph check, and then its reruns for the program check.
/// `on_fault` is told once a fault is likely, if the machine has room for much more work.
/// Throws Error if it fails without a compiler too, or if the watch itself does.
ProgramVerdict judge_program(const Options& options, const Workspace& workspace,
                             bool wants_captures, Monitor& monitor, const OnLook& on_fault);

/// Runs it under the op check, without any compiler. Throws Error if that gives no verdict.
ProgramVerdict judge_eager_program(const Options& options, const Workspace& workspace,
                                   bool wants_captures, Monitor& monitor);

/// Throws Error unless all compiled code was compared, and there is some.
void require_comparison(const Watched& run);

}  // namespace torch_reduce
