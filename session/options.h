#pragma once

#include <nlohmann/json_fwd.hpp>

#include "graph/graph.h"
#include "oracles/oracle.h"
#include "oracles/watch.h"
#include "support/files.h"
#include "support/installation.h"
#include "torch_reduce/torch_reduce.h"

namespace torch_reduce {

/// Whether the user has named one, which then takes the place of a program's own.
bool names_backend(const Options& options);
/// Whether the source is the user's own program: a script, a notebook or a command.
bool is_program(const Options& options);
/// Whether the op check takes the place of the graph check, since nothing is to be compiled.
bool checks_ops(const Options& options);
bool is_notebook(const fs::path& source);
/// Whether it is the folder of a fault that the guard has saved, or that fault's own file.
bool is_saved_fault(const fs::path& source);

/// Whether a test or a predicate of the user's gives the verdicts.
bool has_own_oracle(const Options& options);
/// The interpreter whose PyTorch is under test.
std::string python_of(const Options& options, const Installation& installation);
bool wants_workarounds(const Options& options);

/// The options with their paths made absolute. Throws Error for what can be seen to be wrong
/// before anything starts.
Options checked(Options options);

/// For one check, or one call of compiled code.
Seconds timeout_of(const Options& options);
/// For a rerun, by how long the run took that the graph check watched.
Limits limits_of_reruns(const Options& options, Seconds first_run);

Target target_of(const Options& options);
std::vector<Setting> settings_of(const Options& options);

/// For a later resumption, with the target and the device that the run has settled on. The user's
/// files that lie in the run's folder go by their names alone, so that the folder can move.
nlohmann::json saved_options(Options options, const Target& target, const std::string& device);
/// The saved options, with those given that may differ. Throws Error, naming any other that does.
Options resumed_options(const Options& given, nlohmann::json saved, const fs::path& folder);

/// As a config file would give them: all, or only those that decide a result.
nlohmann::json as_config(const Options& options, bool all = false);

/// The files that the reproducer needs beside it.
std::vector<fs::path> companion_files(const fs::path& setup, const std::string& backend);

}  // namespace torch_reduce
