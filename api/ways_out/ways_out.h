#pragma once

#include "api/bench.h"
#include "report/run_folder.h"

namespace torch_reduce {

/// After the first step of a new run: keeps in the bench and the folder what a way out is to be
/// proven on, since a resumed run has only the reduced program.
void remember_patient(const SourceContext& context, const RunFolder& folder, Bench& bench);

/// Puts the ways out for the folder's reproducer into the findings, and the best one's patch into
/// the folder. Only Stopped ends it early; what else goes wrong becomes a note.
void find_ways_out(const SourceContext& context, const RunFolder& folder, Bench& bench);

}  // namespace torch_reduce
