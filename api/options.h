#pragma once

#include <nlohmann/json_fwd.hpp>

#include "graph/program.h"
#include "oracles/oracle.h"
#include "support/files.h"
#include "torch_reduce/torch_reduce.h"

namespace torch_reduce {

/// In seconds, for one check or one call of compiled code.
constexpr double kDefaultTimeout = 600;

/// Whether the source is the user's own program: a script, or a command.
bool is_program(const Options& options);

/// The options with their paths made absolute. Throws Error for what can be seen to be wrong
/// before anything starts.
Options checked(Options options);

Target target_of(const Options& options);
std::vector<Setting> settings_of(const Options& options);

/// The options that decide verdicts, for a later resumption. The user's files that lie in the run's
/// folder are named relative to it, so that the folder can move.
nlohmann::json saved_options(const Options& options);
/// `options` with those in place of its own.
Options resumed_options(Options options, const nlohmann::json& saved, const fs::path& folder);

/// The options that decide a result, as a config file would give them.
nlohmann::json as_config(const Options& options);

/// The user's files that the reproducer needs beside it.
std::vector<fs::path> companion_files(const Options& options);

}  // namespace torch_reduce
