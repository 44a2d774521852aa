#pragma once

// Running a finished reproducer as its reader will: in a process of its own.

#include <future>
#include <map>
#include <optional>

#include "api/reproducer_files.h"

namespace torch_reduce {

class Verifier {
 public:
  /// Runs it meanwhile, for a `verify` that comes to the same files.
  std::future<IsolatedRun>& begin(const Failing& failing, const Target& target,
                                  const ReproducerStyle& style, Crew& crew);
  /// The plainest style in which the reproducer shows the symptom; nothing if none does.
  /// Both throw Error if it cannot be isolated.
  std::optional<ReproducerStyle> verify(const Failing& failing, const Target& target,
                                        ReproducerStyle style, Crew& crew);
  /// Those of the last run that `verify` has looked at.
  [[nodiscard]] const std::vector<std::string>& refusals() const { return refusals_; }

 private:
  /// They are waited for, since a process that is killed can leave half a binary in the cache.
  std::map<std::string, std::future<IsolatedRun>> begun_;
  std::vector<std::string> refusals_;
};

/// What compute-sanitizer prints for the reproducer. Throws Error if it cannot run.
std::string sanitize(const fs::path& reproducer, const std::string& tool, Crew& crew);

}  // namespace torch_reduce
