#include "minifier/explain/size_rule.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "minifier/shapes/size_slots.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr int kMostRounds = 12;
constexpr size_t kMostRivalsTested = 3;

int complexity(const SizeRule& rule) {
  return (rule.least ? 2 : 0) + (rule.most ? 4 : 0) + (rule.modulus > 1 ? 3 : 0) +
         (rule.remainder > 0 ? 2 : 0);
}

/// Adds to a remainder the bounds that the points call for. False if no bounds would do.
bool bound(SizeRule& rule, const SizePoints& points) {
  const SizeRule unbounded = rule;
  std::vector<int64_t> failing;
  for (const auto& [size, fails] : points) {
    if (fails && !unbounded.fails(size)) return false;
    if (fails) failing.push_back(size);
  }
  for (const auto& [size, fails] : points) {
    if (fails || !unbounded.fails(size)) continue;
    if (size > failing.front() && size < failing.back()) return false;
    if (size < failing.front()) rule.least = failing.front();
    if (size > failing.back()) rule.most = failing.back();
  }
  return true;
}

/// The simplest first.
std::vector<SizeRule> rules_that_fit(const SizePoints& points, int64_t failing) {
  std::vector<SizeRule> rules = {{}};
  for (const int64_t modulus : {2, 4, 8, 16, 32, 64, 3}) {
    rules.push_back({.modulus = modulus, .has_remainder = false});
    if (modulus > 2 || failing % 2 == 0) {
      rules.push_back({.modulus = modulus, .remainder = failing % modulus});
    }
  }
  std::vector<SizeRule> fitting;
  for (SizeRule rule : rules) {
    if (bound(rule, points)) fitting.push_back(rule);
  }
  std::ranges::stable_sort(fitting, {}, complexity);
  return fitting;
}

/// Sizes between a bound and the nearest size beyond it that the remainder does not explain.
void narrow_bounds(const SizeRule& rule, const SizePoints& points, const std::set<int64_t>& tried,
                   std::set<int64_t>& next) {
  const SizeRule unbounded{{}, {}, rule.modulus, rule.remainder, rule.has_remainder};
  const auto bisect = [&](int64_t inside, int64_t direction) {
    std::vector<int64_t> open;
    for (int64_t size = inside + direction; size > 0; size += direction) {
      if (!unbounded.fails(size)) continue;
      if (points.contains(size)) break;
      if (!tried.contains(size)) open.push_back(size);
    }
    if (!open.empty()) next.insert({open.front(), open[open.size() / 2]});
  };
  if (rule.least) bisect(*rule.least, -1);
  if (rule.most) bisect(*rule.most, 1);
}

std::optional<int64_t> first_untried(int64_t from, int64_t to, const std::set<int64_t>& tried,
                                     const std::function<bool(int64_t)>& wanted) {
  for (int64_t size = from; size <= to; ++size) {
    if (!tried.contains(size) && wanted(size)) return size;
  }
  return std::nullopt;
}

std::set<int64_t> telling_sizes(const std::vector<SizeRule>& rules, int64_t failing,
                                const SizePoints& points, const std::set<int64_t>& tried) {
  const SizeRule& best = rules.front();
  std::set<int64_t> next;
  narrow_bounds(best, points, tried, next);
  for (size_t i = 1; i < rules.size() && i <= kMostRivalsTested; ++i) {
    const auto disagree = [&](int64_t size) { return rules[i].fails(size) != best.fails(size); };
    if (const auto size = first_untried(failing, failing + (2 * kWidestVector), tried, disagree)) {
      next.insert(*size);
    }
  }
  return next;
}

/// Sizes far from those that the rule was fitted to, on both of its sides.
std::set<int64_t> fresh_sizes(const SizeRule& rule, int64_t failing,
                              const std::set<int64_t>& tried) {
  std::set<int64_t> fresh;
  for (const bool side : {true, false}) {
    const auto is_on_side = [&](int64_t size) { return rule.fails(size) == side; };
    const int64_t far = failing + kWidestVector + 7;
    for (const int64_t from : {far, int64_t{2}}) {
      if (const auto size = first_untried(from, far + kWidestVector, tried, is_on_side)) {
        fresh.insert(*size);
      }
    }
  }
  return fresh;
}

}  // namespace

bool SizeRule::fails(int64_t size) const {
  return size >= least.value_or(size) && size <= most.value_or(size) &&
         (size % modulus == remainder) == has_remainder;
}

std::string SizeRule::text(const std::string& name, bool with_words) const {
  if (least && least == most) return fmt::format("{} == {}", name, *least);
  std::vector<std::string> code;
  std::vector<std::string> words;
  if (least) {
    code.push_back(fmt::format("{} > {}", name, *least - 1));
    words.push_back(fmt::format("above {}", *least - 1));
  }
  if (most) {
    code.push_back(fmt::format("{} <= {}", name, *most));
    words.push_back(fmt::format("at most {}", *most));
  }
  if (modulus == 1) return join(code, " and ");
  code.push_back(
      fmt::format("{} % {} {} {}", name, modulus, has_remainder ? "==" : "!=", remainder));
  if (!with_words) return join(code, " and ");
  const auto offset = remainder > 0 ? fmt::format("{} above ", remainder) : "";
  words.push_back(
      fmt::format("{}{}a multiple of {}", has_remainder ? "" : "not ", offset, modulus));
  return fmt::format("{} ({})", join(code, " and "), join(words, " and "));
}

std::optional<SizeRule> find_size_rule(int64_t failing, const CheckSizes& check) {
  SizePoints points = {{failing, true}};
  std::set<int64_t> tried = {failing};
  const auto visit = [&](std::set<int64_t> sizes) {
    std::erase_if(sizes, [&](int64_t size) { return !tried.insert(size).second; });
    const SizePoints found = check(sizes);
    points.insert(found.begin(), found.end());
    return found;
  };
  visit({1, failing + 1, ((failing / kWidestVector) + 1) * kWidestVector});
  for (int round = 0; round < kMostRounds; ++round) {
    const auto rules = rules_that_fit(points, failing);
    if (rules.empty()) return std::nullopt;
    const SizeRule& best = rules.front();
    if (const auto telling = telling_sizes(rules, failing, points, tried);
        !best.is_everything() && !telling.empty() && round + 1 < kMostRounds) {
      visit(telling);
      continue;
    }
    const auto agrees = [&](const auto& point) { return best.fails(point.first) == point.second; };
    if (std::ranges::all_of(visit(fresh_sizes(best, failing, tried)), agrees)) return best;
  }
  return std::nullopt;
}

}  // namespace torch_reduce
