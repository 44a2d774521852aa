#pragma once

#include "isolation/overlay.h"
#include "isolation/stopped_call.h"
#include "isolation/syscalls.h"

namespace torch_reduce::isolation {

/// Serves a system call on files from the overlay. One that would change something reaches the
/// kernel only with paths that the run owns. Throws CallError.
void serve_file_call(StoppedCall& call, const Syscall& syscall, Overlay& overlay);

/// Where a path leads for the stopped thread, from the folder of that descriptor.
Location locate(const StoppedCall& call, int folder, const std::string& path, bool follows,
                Overlay& overlay);

}  // namespace torch_reduce::isolation
