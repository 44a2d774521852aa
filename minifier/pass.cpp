#include "minifier/pass.h"

#include <array>

#include "minifier/passes/passes.h"

namespace torch_reduce {

std::span<const Pass> all_passes() {
  static constexpr auto kPasses = std::to_array<Pass>({
      {"distinct calls", passes::distinct_calls},
      {"wrong result", passes::wrong_result},
      {.name = "writes", .list_edits = passes::writes, .turns_fault_into = Kind::value},
      {"window", passes::window},
      {"steps", passes::steps},
      {"kept calls", passes::kept_calls},
      {"early shapes", passes::early_shapes, true, /*thins_races=*/true},
      {"outputs", passes::outputs},
      {"bypass", passes::bypass},
      {"cut", passes::cut},
      {"merge", passes::merge},
      {"lists", passes::lists},
      {"bodies", passes::bodies, true},
      {"shapes", passes::shapes, true, /*thins_races=*/true},
      // Not before the shapes, which can keep a rare element only of stored values.
      {"large values", passes::large_values, true},
      {"dimensions", passes::dimensions, true},
      {"layouts", passes::layouts, true},
      {"effects", passes::effects, true},
      {"dtypes", passes::dtypes, true},
      {"arguments", passes::arguments, true},
      {"values", passes::values, true},
      {"spelling", passes::spelling, true},
      // Last, so that an ordinary reduction pays for its probes once, and with few sizes left.
      {"related sizes", passes::related_sizes, true, /*thins_races=*/true},
  });
  return kPasses;
}

}  // namespace torch_reduce
