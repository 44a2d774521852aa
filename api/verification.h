#pragma once

// Running a finished reproducer as its reader will: in a process of its own.

#include <optional>

#include "api/reproducer_files.h"

namespace torch_reduce {

/// The plainest style in which the reproducer shows the symptom; nothing if none does.
std::optional<ReproducerStyle> verify(const Failing& failing, const Target& target,
                                      ReproducerStyle style, Crew& crew);

/// What compute-sanitizer prints for the reproducer. Throws Error if it cannot run.
std::string sanitize(const fs::path& reproducer, const std::string& tool, Crew& crew);

}  // namespace torch_reduce
