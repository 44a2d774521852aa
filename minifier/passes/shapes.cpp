// Shrinks sizes. Failure is not monotonic in size, so each size tries a list, from the smallest up.
// A large one is bisected first, for a threshold below which the list would be in vain.

#include <fmt/format.h>

#include <algorithm>

#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"
#include "minifier/shapes/shrinking.h"

namespace torch_reduce::passes {
namespace {

/// Below this, sizes fail and pass in no order.
constexpr int64_t kLeastBisected = 32;

class Proposals {
 public:
  explicit Proposals(const PassContext& context)
      : context_(context), slots_(size_slots(context.test_case)) {}

  [[nodiscard]] const std::vector<SizeSlot>& slots() const { return slots_; }
  [[nodiscard]] int64_t size(size_t slot) const { return slots_[slot].of(context_.test_case); }
  Edits edits() && { return std::move(edits_); }

  void all_at_most(int64_t limit) {
    add(fmt::format("all sizes to {}", limit), [limit](Sketch& sketch) {
      sketch.shrink_all(limit);
      return true;
    });
  }

  void resize(size_t slot, int64_t to) {
    const SizeSlot& place = slots_[slot];
    if (to >= size(slot) || to < place.least(context_.test_case)) return;
    // A grid, a stride or a mask's length only follows the tensors.
    if (!place.in_base && context_.test_case.calls[place.owner].op->is_kept()) return;
    add(fmt::format("{} to {}", slots_[slot].label(context_.test_case), to),
        [slot, to](Sketch& sketch) { return sketch.resize(slot, to); });
  }

  /// Bisects the powers of two for the one below which the fault is lost. Returns the largest size
  /// that is then not worth a try, or nothing while the bisection goes on.
  std::optional<int64_t> bisect(size_t slot) {
    const std::string name = slots_[slot].label(context_.test_case);
    const auto label = [&](int64_t power) { return fmt::format("{} to about {}", name, power); };
    // The same remainder, so that a fault in the last tile or vector stays.
    const auto near = [&](int64_t power) { return power + (size(slot) % power); };
    std::vector<int64_t> open;
    int64_t lost = 0;
    for (int64_t power = kLeastBisected; power * 2 <= size(slot); power *= 2) {
      if (near(power) < slots_[slot].least(context_.test_case)) continue;
      if (!context_.refused.contains(label(power))) {
        open.push_back(power);
      } else if (!context_.invalid.contains(label(power))) {
        lost = power + 1;
        open.clear();
      }
    }
    const std::string end = name + " bisected";
    if (open.empty() || context_.refused.contains(end)) return lost;
    // Each edit is the next step if those before it lose the fault. Most faults have no threshold.
    for (size_t i = lost == 0 ? 0 : (open.size() - 1) / 2; i < open.size();
         i += std::max<size_t>((open.size() - i) / 2, 1)) {
      add(label(open[i]),
          [slot, to = near(open[i])](Sketch& sketch) { return sketch.resize(slot, to); });
    }
    // Nothing to check, but as a probe it has the edits listed again.
    edits_.push_back({end, [] { return std::optional<Graph>(); }, /*is_probe=*/true});
    return std::nullopt;
  }

  /// For a wrong element whose place does not say where it comes from, as after a reduction.
  void keep_last(size_t slot, int64_t to) {
    if (to >= size(slot) || to < 1 || !slots_[slot].in_base) return;
    edits_.push_back({fmt::format("{} to last {}", slots_[slot].label(context_.test_case), to),
                      [&context = context_, slot, to]() -> std::optional<Graph> {
                        Sketch sketch(context.test_case, context.tools);
                        if (!sketch.resize(slot, to)) return std::nullopt;
                        return sketch.realise([](size_t, int) { return INT64_MAX; });
                      }});
  }

  /// To 1, while the sizes that went with it stay and it broadcasts.
  void broadcast(size_t slot) {
    if (size(slot) < 2 || !slots_[slot].in_base) return;
    edits_.push_back(
        edit_in_place(context_.test_case, "broadcast " + slots_[slot].label(context_.test_case),
                      [&store = context_.tools.store, place = slots_[slot]](Graph& edited) {
                        Base& base = edited.bases[place.owner];
                        const Base whole = base;
                        place.in(edited) = 1;
                        if (base.fill.kind != Fill::Kind::stored) return;
                        base.fill = store.block_of(whole, base.sizes, Sizes(base.sizes.size()));
                      }));
  }

 private:
  void add(std::string label, std::function<bool(Sketch&)> change) {
    edits_.push_back({std::move(label),
                      [&context = context_, change = std::move(change)]() -> std::optional<Graph> {
                        Sketch sketch(context.test_case, context.tools);
                        if (!change(sketch)) return std::nullopt;
                        return around_wrong_element(context, sketch);
                      }});
  }

  const PassContext& context_;
  std::vector<SizeSlot> slots_;
  Edits edits_;
};

}  // namespace

Edits shapes(const PassContext& context) {
  Proposals proposals(context);
  const auto& slots = proposals.slots();
  for (const int64_t size : {1, 2}) proposals.all_at_most(size);
  for (const int64_t size : {1, 2}) {
    for (size_t slot = 0; slot < slots.size(); ++slot) proposals.resize(slot, size);
  }
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    const int64_t size = proposals.size(slot);
    if (is_only_halved(context.symptom)) {
      proposals.resize(slot, size / 2);
      continue;
    }
    // Attention and the user's kernels work in tiles, and take several times as long to compile.
    if (context.test_case.has_kept_calls()) {
      for (const int64_t tile : std::set<int64_t>{4, 16, 128, size / 2}) {
        proposals.resize(slot, tile);
      }
      continue;
    }
    proposals.resize(slot, 3);
    const auto lost = proposals.bisect(slot);
    // The later sizes wait, since they may shrink with this one.
    if (!lost) break;
    for (const int64_t smaller : smaller_sizes(size, slots[slot].least(context.test_case))) {
      if (smaller <= *lost && smaller != size - (size / 2)) continue;
      proposals.resize(slot, smaller);
      if (smaller == size - (size / 2) || (smaller == size - 1 && size <= 16)) {
        proposals.keep_last(slot, smaller);
      }
    }
    proposals.broadcast(slot);
  }
  return std::move(proposals).edits();
}

Edits early_shapes(const PassContext& context) {
  // Above this, running a candidate costs more than compiling it.
  constexpr int64_t kHeavyElements = 4'000'000;
  const Graph& graph = context.test_case;
  int64_t elements = 0;
  for (const auto& [value, type] : graph.types) elements += type.elements();
  if (elements < kHeavyElements || graph.op_count() < 3) return {};
  Proposals proposals(context);
  for (size_t slot = 0; slot < proposals.slots().size(); ++slot) {
    const SizeSlot& place = proposals.slots()[slot];
    if (!place.in_base || graph.bases[place.owner].role == Role::weight) continue;
    proposals.resize(slot, proposals.size(slot) >= 16 ? 4 : 1);
  }
  return std::move(proposals).edits();
}

}  // namespace torch_reduce::passes
