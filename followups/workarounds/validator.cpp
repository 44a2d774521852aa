#include "followups/workarounds/validator.h"

#include <fmt/format.h>

namespace torch_reduce {

std::string flaw_in_compiling(const Measures& patched, const Measures& faulty) {
  // The op at fault and its neighbours may be most of a small function.
  constexpr int64_t kOpsThatMayGo = 4;
  if (!patched.ops) return "";
  if (*patched.ops == 0) return "nothing of that call is compiled any more";
  const int64_t before = faulty.ops > 0 ? *faulty.ops : faulty.ops_of_last_graph;
  if (before - *patched.ops > std::max(kOpsThatMayGo, before / 2)) {
    return fmt::format("only {} of that call's {} ops are still compiled", *patched.ops, before);
  }
  return patched.stops_compiling ? "later calls are no longer compiled" : "";
}

}  // namespace torch_reduce
