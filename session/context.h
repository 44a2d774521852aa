#pragma once

#include "session/monitor.h"
#include "session/options.h"
#include "session/server_pool.h"

namespace torch_reduce {

/// What every phase of a run works with.
struct RunContext {
  ServerPool& servers;
  Monitor& monitor;
  Options options;

  [[nodiscard]] const Workspace& workspace() const { return servers.workspace(); }
  [[nodiscard]] std::string python() const {
    return python_of(options, workspace().installation());
  }
};

}  // namespace torch_reduce
