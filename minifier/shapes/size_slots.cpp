#include "minifier/shapes/size_slots.h"

#include <fmt/format.h>

#include <array>

#include "minifier/editing/rewrite.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// By the names that ATen's schemas use for numbers that are no sizes.
bool may_be_size(const Call& call, const Parameter& parameter) {
  static const std::set<std::string> others = {"self",
                                               "other",
                                               "alpha",
                                               "beta",
                                               "value",
                                               "fill_value",
                                               "exponent",
                                               "min",
                                               "max",
                                               "p",
                                               "ord",
                                               "mode",
                                               "low",
                                               "high",
                                               "correction",
                                               "reduction",
                                               "decimals",
                                               "dilation",
                                               "ignore_index",
                                               "padding_mode",
                                               "interpolation_mode"};
  if (call.op->base_name() == "arange" && parameter.name == "step") return false;
  return !is_axis(parameter) && !others.contains(parameter.name);
}

template <typename P>
auto& locate(const SizeSlot& slot, P& program) {
  if (slot.in_base) return program.bases[slot.owner].sizes[slot.item];
  auto& argument = program.calls[slot.owner].arguments[slot.argument];
  auto& number = slot.item < 0 ? argument : (*argument.template as<List>())[slot.item];
  return *number.template as<int64_t>();
}

}  // namespace

int64_t& SizeSlot::in(Program& program) const {
  return locate(*this, program);
}

int64_t SizeSlot::of(const Program& program) const {
  return locate(*this, program);
}

std::string SizeSlot::label(const Program& program) const {
  if (in_base) return fmt::format("%{}.{}", program.bases[owner].id, item);
  return fmt::format("{}.{}.{}", label_of(program.calls[owner]), argument, item);
}

int64_t SizeSlot::least(const Program& program) const {
  if (in_base) return 1;
  const auto& name = program.calls[owner].op->parameters[argument].name;
  const bool may_vanish = contains(name, "pad") || contains(name, "offset") || name == "index" ||
                          name == "start" || name == "shifts" || name == "diagonal";
  return may_vanish ? 0 : 1;
}

std::vector<SizeSlot> size_slots(const Program& program) {
  // TorchScript writes an open end of a slice as the largest integer.
  const auto is_size = [](const Argument& argument) {
    const auto* number = argument.as<int64_t>();
    return number != nullptr && *number > 0 && *number < (int64_t{1} << 40);
  };
  std::vector<SizeSlot> slots;
  for (size_t base = 0; base < program.bases.size(); ++base) {
    for (int dim = 0; dim < std::ssize(program.bases[base].sizes); ++dim) {
      slots.push_back({true, base, 0, dim});
    }
  }
  for (size_t index = 0; index < program.calls.size(); ++index) {
    const Call& call = program.calls[index];
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      if (!may_be_size(call, call.op->parameters[i])) continue;
      if (is_size(call.arguments[i])) slots.push_back({false, index, i});
      const auto* list = call.arguments[i].as<List>();
      for (int item = 0; list != nullptr && item < std::ssize(*list); ++item) {
        if (is_size((*list)[item])) slots.push_back({false, index, i, item});
      }
    }
  }
  return slots;
}

}  // namespace torch_reduce
