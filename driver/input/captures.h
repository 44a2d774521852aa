#pragma once

#include "driver/input/graph_verdict.h"
#include "driver/input/program_verdict.h"

namespace torch_reduce {

struct CaptureFound {
  std::optional<GraphVerdict> verdict;  ///< On a capture that shows the program's own fault.
  std::vector<std::string> reasons;     ///< Why there may be none.
};

/// Tries the captures of the real run, and then those of a rerun.
CaptureFound find_capture(const ProgramVerdict& program, GraphJudge& judge, Monitor& monitor);

}  // namespace torch_reduce
