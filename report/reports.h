#pragma once

#include <nlohmann/json_fwd.hpp>

#include "support/installation.h"

namespace torch_reduce {

/// A run's result.json. Throws Error if it is missing, damaged or of a later format.
nlohmann::json read_result(const fs::path& folder);

/// Writes result.json and the log, and the reports if there is a reproducer.
void write_results(const nlohmann::json& result, const fs::path& folder,
                   const Installation& installation);

/// Writes report.md and report.html. Throws Error if the result has no fault to report.
void write_report_files(const nlohmann::json& result, const fs::path& folder,
                        const Installation& installation);

}  // namespace torch_reduce
