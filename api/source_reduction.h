#pragma once

#include "api/bench.h"
#include "report/run_folder.h"

namespace torch_reduce {

/// Throws Error, with the reason, if the command's Python does not show its fault as one file.
void reduce_source(const SourceContext& context, const RunFolder& folder,
                   const SourceOrigin& origin);
/// The stage and the triggers, without reducing. Throws Error likewise.
void explain_as_source(const SourceContext& context, const SourceOrigin& origin);

/// Whether `RunFolder::resume` gave a run of this form.
bool is_source_run(const nlohmann::json& saved);
/// If the saved program no longer fails, it only puts that verdict into the findings.
void resume_source(const SourceContext& context, const RunFolder& folder,
                   const nlohmann::json& saved);

/// Where a graph has ended in a long reproducer, or in one that needs the program's own backend in
/// a file beside it, puts a better one in its place if source passes find one.
/// Returns the symptom that the new text shows, if there is one.
std::optional<Symptom> tidy_reproducer(const SourceContext& context, const RunFolder& folder,
                                       Bench& bench);

}  // namespace torch_reduce
