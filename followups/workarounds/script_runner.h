#pragma once

#include "followups/workarounds/messages.h"
#include "followups/workarounds/search.h"
#include "session/source_session.h"

namespace torch_reduce {

/// Runs whole scripts in isolation, and edits them.
class ScriptRunner {
 public:
  struct Profile {
    search::Checker::Pending run;
    fs::path events;  ///< Once that has ended.
  };

  ScriptRunner(const RunContext& context, const InitialCheck& check,
               const Surroundings& surroundings);

  /// A failure of the script's own assertion counts as `fault`.
  [[nodiscard]] search::Check check_of(const Source& source, question::Run run,
                                       const Symptom& fault);
  /// Runs the script as it is, unless that has been done or is under way.
  Profile start_profile(const Source& source, const Symptom& fault, bool tells_passes);
  /// Throws Error.
  auto ask(const auto& question) { return session_.oracle().ask(question, stop_); }
  /// A new one, which lasts as long as this object.
  fs::path new_folder();
  search::Checker& checker() { return session_.checker(); }

 private:
  std::stop_token stop_;
  TemporaryFolder scratch_;
  int folders_ = 0;
  SourceSession session_;
};

}  // namespace torch_reduce
