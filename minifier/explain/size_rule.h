#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

namespace torch_reduce {

/// The sizes that fail: those in a range that have, or lack, a remainder.
struct SizeRule {
  std::optional<int64_t> least;
  std::optional<int64_t> most;
  int64_t modulus = 1;
  int64_t remainder = 0;
  bool has_remainder = true;

  [[nodiscard]] bool fails(int64_t size) const;
  [[nodiscard]] bool is_everything() const { return !least && !most && modulus == 1; }
  /// "n > 16 and n % 4 != 0 (above 16 and not a multiple of 4)".
  [[nodiscard]] std::string text(const std::string& name, bool with_words = true) const;
};

/// For each size that could be checked, whether it fails.
using SizePoints = std::map<int64_t, bool>;
using CheckSizes = std::function<SizePoints(const std::set<int64_t>&)>;

/// The simplest rule that fits the sizes around a failing one, and that then predicted fresh sizes
/// on both of its sides. Nothing if no rule does.
std::optional<SizeRule> find_size_rule(int64_t failing, const CheckSizes& check);

}  // namespace torch_reduce
