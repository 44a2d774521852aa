// Shrinks sizes. Failure is not monotonic in size, so each size tries a list, from the smallest up.

#include <fmt/format.h>

#include <algorithm>

#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"
#include "minifier/shapes/sketch.h"

namespace torch_reduce::passes {
namespace {

constexpr int kMostRunsForEverySize = 300;

std::set<int64_t> smaller_sizes(int64_t size, int64_t least) {
  std::set<int64_t> sizes = {least, 1, 2, 3};
  for (int64_t power = 4; power <= size; power *= 2) {
    sizes.insert({power, power + 1});
    if (power <= kWidestVector) sizes.insert({power - 1, size % power, (size % power) + power});
  }
  // Between the last of those and the size itself, bisect; for large sizes, only roughly.
  for (int64_t step = size / 2; step > 0 && (size <= 256 || step >= size / 8); step /= 2) {
    sizes.insert(size - step);
  }
  std::erase_if(sizes, [&](int64_t other) { return other < least || other >= size; });
  return sizes;
}

/// The wrong tensor, and the index of its worst element.
std::optional<std::pair<ValueId, Sizes>> wrong_element(const Situation& situation) {
  const auto& difference = situation.symptom.difference;
  if (!difference || difference->worst.empty()) return std::nullopt;
  const Program& program = situation.program;
  auto tensors = difference->section == Section::outputs ? program.outputs : program.inputs();
  if (difference->section == Section::gradients) {
    std::erase_if(tensors, [&](ValueId input) { return !program.type(input).requires_grad; });
  }
  const ValueId wrong = tensors.at(difference->position);
  if (difference->section != Section::inputs) return std::pair{wrong, difference->worst};
  // A mutation is found by its place in the storage.
  const Base& base = program.base_of(wrong);
  Sizes index = contiguous_strides(base.sizes);
  for (size_t dim = 0; dim < index.size(); ++dim) {
    index[dim] = difference->worst[0] / index[dim] % base.sizes[dim];
  }
  return std::pair{base.id, index};
}

/// Keeps the part of each base that the wrong element comes from.
Program around_wrong_element(const Situation& situation, const Sketch& sketch) {
  const auto wrong = wrong_element(situation);
  if (!wrong) return sketch.realise();
  const Sizes& was = situation.program.type(wrong->first).sizes;
  const Sizes& is = sketch.types().at(wrong->first).sizes;
  return sketch.realise([&](size_t base, int dim) -> int64_t {
    const Sizes& sizes = situation.program.bases[base].sizes;
    const auto moved_alike = [&](ptrdiff_t other) {
      return other >= 0 && other < std::ssize(was) && was.size() == is.size() &&
             was[other] == sizes[dim] && is[other] != was[other];
    };
    const ptrdiff_t aligned = std::ssize(was) - std::ssize(sizes) + dim;
    if (moved_alike(aligned)) return wrong->second[aligned];
    for (ptrdiff_t other = 0; other < std::ssize(was); ++other) {
      if (moved_alike(other)) return wrong->second[other];
    }
    return 0;
  });
}

class Proposals {
 public:
  explicit Proposals(const Situation& situation)
      : situation_(situation), slots_(size_slots(situation.program)) {}

  [[nodiscard]] const std::vector<SizeSlot>& slots() const { return slots_; }
  [[nodiscard]] int64_t size(size_t slot) const { return slots_[slot].of(situation_.program); }
  Edits edits() && { return std::move(edits_); }

  void all_at_most(int64_t limit) {
    add(fmt::format("all sizes to {}", limit), [limit](Sketch& sketch) {
      sketch.shrink_all(limit);
      return true;
    });
  }

  void resize(size_t slot, int64_t to) {
    if (to >= size(slot) || to < slots_[slot].least(situation_.program)) return;
    add(fmt::format("{} to {}", slots_[slot].label(situation_.program), to),
        [slot, to](Sketch& sketch) { return sketch.resize(slot, to); });
  }

  /// For a wrong element whose place does not say where it comes from, as after a reduction.
  void keep_last(size_t slot, int64_t to) {
    if (to >= size(slot) || to < 1 || !slots_[slot].in_base) return;
    edits_.push_back({fmt::format("{} to last {}", slots_[slot].label(situation_.program), to),
                      [&situation = situation_, slot, to]() -> std::optional<Program> {
                        Sketch sketch(situation.program, situation.tools);
                        if (!sketch.resize(slot, to)) return std::nullopt;
                        return sketch.realise([](size_t, int) { return INT64_MAX; });
                      }});
  }

  /// To 1, while the sizes that went with it stay and it broadcasts.
  void broadcast(size_t slot) {
    if (size(slot) < 2 || !slots_[slot].in_base) return;
    edits_.push_back(edit_in_place(
        situation_.program, "broadcast " + slots_[slot].label(situation_.program),
        [&store = situation_.tools.store, place = slots_[slot]](Program& edited) {
          Base& base = edited.bases[place.owner];
          const Base whole = base;
          place.in(edited) = 1;
          if (base.fill.kind != Fill::Kind::stored) return;
          base.fill =
              store.fill_with(store.read(whole).block(base.sizes, Sizes(base.sizes.size())));
        }));
  }

 private:
  void add(std::string label, std::function<bool(Sketch&)> change) {
    edits_.push_back(
        {std::move(label),
         [&situation = situation_, change = std::move(change)]() -> std::optional<Program> {
           Sketch sketch(situation.program, situation.tools);
           if (!change(sketch)) return std::nullopt;
           return around_wrong_element(situation, sketch);
         }});
  }

  const Situation& situation_;
  std::vector<SizeSlot> slots_;
  Edits edits_;
};

}  // namespace

Edits shapes(const Situation& situation) {
  Proposals proposals(situation);
  const auto& slots = proposals.slots();
  for (const int64_t size : {1, 2}) proposals.all_at_most(size);
  for (const int64_t size : {1, 2}) {
    for (size_t slot = 0; slot < slots.size(); ++slot) proposals.resize(slot, size);
  }
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    const int64_t size = proposals.size(slot);
    // A rare race gets rarer as it shrinks, and each size that passes costs thousands of runs.
    if (runs_to_show(situation.symptom) > kMostRunsForEverySize) {
      proposals.resize(slot, size / 2);
      continue;
    }
    for (const int64_t smaller : smaller_sizes(size, slots[slot].least(situation.program))) {
      proposals.resize(slot, smaller);
      if (smaller == size - (size / 2) || (smaller == size - 1 && size <= 16)) {
        proposals.keep_last(slot, smaller);
      }
    }
    proposals.broadcast(slot);
  }
  return std::move(proposals).edits();
}

Edits early_shapes(const Situation& situation) {
  // Above this, running a candidate costs more than compiling it.
  constexpr int64_t kHeavyElements = 4'000'000;
  const Program& program = situation.program;
  int64_t elements = 0;
  for (const auto& [value, type] : program.types) elements += type.elements();
  if (elements < kHeavyElements || program.op_count() < 3) return {};
  Proposals proposals(situation);
  for (size_t slot = 0; slot < proposals.slots().size(); ++slot) {
    const SizeSlot& place = proposals.slots()[slot];
    if (!place.in_base || program.bases[place.owner].role == Role::weight) continue;
    proposals.resize(slot, proposals.size(slot) >= 16 ? 4 : 1);
  }
  return std::move(proposals).edits();
}

}  // namespace torch_reduce::passes
