// Shrinks sizes together where the fault needs them equal, or one a multiple of another. Probes
// find out which those are.

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "minifier/passes/passes.h"
#include "minifier/shapes/axes.h"
#include "minifier/shapes/relation.h"
#include "minifier/shapes/shrinking.h"

namespace torch_reduce::passes {
namespace {

/// A slightly larger divisor can have a smaller multiple: 25 and 5, for 28 and 4.
constexpr int64_t kMostLeadGrowth = 4;

std::set<int64_t> smaller_factors(int64_t size, const Symptom& symptom) {
  if (is_only_halved(symptom)) return size > 1 ? std::set{size / 2} : std::set<int64_t>{};
  auto sizes = smaller_sizes(size, 1);
  for (int64_t divisor = 2; divisor < size && divisor <= kWidestVector; ++divisor) {
    if (size % divisor == 0) sizes.insert(divisor);
  }
  // Just above a threshold, the next size with a remainder that fails.
  for (const int64_t step : {2, 3, 4, 8}) {
    if (size > step) sizes.insert(size - step);
  }
  return sizes;
}

/// With another lead, and each free multiple as near to its present size as can be.
Sizes around_multiples(const Relation& relation, const Sizes& present, int64_t lead, bool above) {
  Sizes sizes = relation.with(present, relation.lead, lead);
  for (const Tie& tie : relation.ties) {
    const int64_t parent = sizes[tie.parent];
    const int64_t ratio =
        std::max<int64_t>((present[tie.axis] + (above ? parent - 1 : 0)) / parent, 1);
    if (!tie.is_fixed) sizes = relation.with(sizes, tie.axis, ratio * parent);
  }
  return sizes;
}

std::vector<Sizes> moves_of(const Relation& relation, const Sizes& present,
                            const Symptom& symptom) {
  std::vector<Sizes> moves;
  for (const Tie& tie : relation.ties) {
    if (tie.is_fixed) continue;
    for (const int64_t ratio : smaller_factors(present[tie.axis] / present[tie.parent], symptom)) {
      moves.push_back(relation.with(present, tie.axis, ratio * present[tie.parent]));
    }
  }
  const int64_t size = present[relation.lead];
  auto leads = smaller_factors(size, symptom);
  for (const int64_t lead : leads) moves.push_back(relation.with(present, relation.lead, lead));
  if (std::ranges::all_of(relation.ties, &Tie::is_fixed)) return moves;
  for (int64_t more = 1; more <= kMostLeadGrowth; ++more) leads.insert(size + more);
  for (const int64_t lead : leads) {
    for (const bool above : {false, true}) {
      moves.push_back(around_multiples(relation, present, lead, above));
    }
  }
  return moves;
}

class RelatedEdits {
 public:
  explicit RelatedEdits(const PassContext& context)
      : context_(context),
        axes_(std::make_shared<const Axes>(context.test_case, context.test_case.inputs(),
                                           context.tools)) {}

  Edits list() {
    const Sizes& present = axes_->present();
    // A size of 1 is done, and divides every other.
    std::vector<size_t> leads;
    for (size_t axis = 0; axis < present.size(); ++axis) {
      if (present[axis] > 1) leads.push_back(axis);
    }
    const auto relations =
        find_relations(present, leads, [&](const Sizes& sizes) { return answer_for(sizes); });
    if (!probes_.empty()) return probes_;
    // Only now: earlier they would keep sizes from shrinking apart, or hide a relation.
    if (relations.empty()) return merges_of_inputs(context_, /*ties=*/true);
    Edits edits;
    for (const Relation& relation : relations) {
      for (const Sizes& sizes : moves_of(relation, present, context_.symptom)) {
        edits.push_back(edit_to(sizes, /*is_probe=*/false));
      }
    }
    return edits;
  }

 private:
  /// A probe is named by its factors, so that what it has shown holds on as the sizes shrink.
  [[nodiscard]] std::string label_for(const Sizes& sizes, bool is_probe) const {
    std::string label;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const int64_t present = axes_->present()[axis];
      const int64_t common = std::gcd(sizes[axis], present);
      if (sizes[axis] == present && is_probe) continue;
      label += is_probe ? fmt::format("{} times {}/{}; ", (*axes_)[axis].name, sizes[axis] / common,
                                      present / common)
                        : fmt::format("{} to {}; ", (*axes_)[axis].name, sizes[axis]);
    }
    return label;
  }

  [[nodiscard]] Edit edit_to(const Sizes& sizes, bool is_probe) const {
    return {label_for(sizes, is_probe),
            [&context = context_, axes = axes_, sizes]() -> std::optional<Graph> {
              const auto sketch = axes->at(sizes);
              if (!sketch) return std::nullopt;
              return around_wrong_element(context, *sketch);
            },
            is_probe};
  }

  /// What has not been asked yet is listed as a probe, and taken to keep the fault meanwhile.
  std::optional<bool> answer_for(const Sizes& sizes) {
    Edit probe = edit_to(sizes, /*is_probe=*/true);
    if (context_.upheld.contains(probe.label)) return true;
    if (context_.refused.contains(probe.label)) return false;
    if (!axes_->at(sizes)) return std::nullopt;
    probes_.push_back(std::move(probe));
    return true;
  }

  const PassContext& context_;
  std::shared_ptr<const Axes> axes_;
  Edits probes_;
};

}  // namespace

Edits related_sizes(const PassContext& context) {
  if (!may_have_related_sizes(context.test_case)) return {};
  return RelatedEdits(context).list();
}

}  // namespace torch_reduce::passes
