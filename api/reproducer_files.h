#pragma once

#include "api/crew.h"
#include "report/reproducer.h"

namespace torch_reduce {

ReproducerStyle style_for(const Options& options);

/// Writes the reproducer under that name, with the files that it needs. Returns its text.
std::string write_reproducer_files(const Failing& failing, const Target& target,
                                   const ReproducerStyle& style, const fs::path& file, Crew& crew);

/// Writes model.pt and inputs.pt.
void write_model_files(const Program& program, const fs::path& folder, Crew& crew);
/// Writes model.pt2, and inputs.pt if that is not there.
void write_exported_files(const Program& program, const fs::path& folder, Crew& crew);

}  // namespace torch_reduce
