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
  std::future<Finished>& begin(const Failing& failing, const Target& target,
                               const ReproducerStyle& style, Crew& crew);
  /// The plainest style in which the reproducer shows the symptom; nothing if none does.
  std::optional<ReproducerStyle> verify(const Failing& failing, const Target& target,
                                        ReproducerStyle style, Crew& crew);

 private:
  /// They are waited for, since a process that is killed can leave half a binary in the cache.
  std::map<std::string, std::future<Finished>> begun_;
};

/// What compute-sanitizer prints for the reproducer. Throws Error if it cannot run.
std::string sanitize(const fs::path& reproducer, const std::string& tool, Crew& crew);

}  // namespace torch_reduce
