#pragma once

// What the summary and the reports say in the same words. All take the content of result.json,
// and give an empty text where it does not tell.

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace torch_reduce {

/// Names the compiler, the ops, the symptom and the most specific trigger, in one line.
std::string title_of(const nlohmann::json& result);
/// `when` is "before" or "after".
std::string size_of(const nlohmann::json& result, const char* when, const char* separator);
/// The conditions that tell this fault from others, the most specific first.
std::vector<nlohmann::json> triggers_of(const nlohmann::json& result);
/// The factors that make no difference.
std::string idle_factors_of(const nlohmann::json& result);
/// What other releases of PyTorch do.
std::string releases_of(const nlohmann::json& result);

struct RunsThatFailed {
  int failed = 0;
  int runs = 0;
};
RunsThatFailed failure_ratio_of(const nlohmann::json& result);

std::string proof_of(const nlohmann::json& workaround);
/// Against the faulty program's and eager's.
std::string speed_of(const nlohmann::json& workaround, const nlohmann::json& result);
/// "1.2 ms".
std::string duration_of(const nlohmann::json& seconds);

/// The fields that both templates show, as plain text.
nlohmann::json common_fields(const nlohmann::json& result);

/// A sentence for each thing that the reproducer reads when it runs, in place of holding it.
std::vector<std::string> needs_of(const nlohmann::json& result);
/// Which files hold values of the user's own tensors; empty if none does.
std::string own_data_of(const nlohmann::json& result);

/// How far the sides are from each other and from float64.
std::vector<std::string> figures_of(const nlohmann::json& result);

}  // namespace torch_reduce
