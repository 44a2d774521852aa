#pragma once

// What earlier releases have stored is brought up to date here, as it is loaded. No other code
// knows their formats.

#include "support/json.h"

namespace torch_reduce {

/// Of run.json. Format 2 added kept calls, steps and the source form. Format 3 has one layout for
/// all forms, and typed symptoms.
constexpr int kRunFormat = 3;

void migrate_run(Json& saved);
/// A line of checks.jsonl.
void migrate_outcome(Json& outcome);
void migrate_result(Json& result);
/// What named the folders of a batch before its marker had a format.
std::string digest_of_first_batches(std::string_view bytes);

}  // namespace torch_reduce
