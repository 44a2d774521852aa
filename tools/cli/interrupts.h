#pragma once

#include <stop_token>

namespace torch_reduce::cli {

/// A token that Ctrl-C, SIGTERM and a closed terminal trigger. Call it before any thread starts.
std::stop_token watch_for_interrupts();

}  // namespace torch_reduce::cli
