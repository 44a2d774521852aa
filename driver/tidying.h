#pragma once

#include "driver/graph_session.h"
#include "report/run_folder.h"
#include "session/source_session.h"

namespace torch_reduce {

/// Where a graph has ended in a long reproducer, or in one that needs the backend of `command` in
/// a file beside it, puts a better one in its place if the source form finds one.
Reproducer tidy(const RunContext& context, const InitialCheck& check, Reproducer reproducer,
                const std::optional<FaultyCommand>& command, GraphSession& graphs,
                const RunFolder& folder);

}  // namespace torch_reduce
