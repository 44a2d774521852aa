#pragma once

#include <functional>

#include "minifier/search/checker.h"
#include "minifier/ways_out/way_out.h"

namespace torch_reduce {

/// What might cure the fault.
struct Idea {
  WayOut way;           ///< As it reads in the reproducer.
  search::Check check;  ///< Of the reproducer with it.
  /// Ideas of one family cost about the same at run time, so the first that cures speaks for all.
  std::string family;
  /// It is several ideas at once, and no way out itself. If the fault outlasts it, they are
  /// dropped.
  bool is_group = false;
  std::optional<size_t> group;  ///< An earlier idea.
};

/// One run of the user's own program with an idea.
struct Attempt {
  WayOut way;
  std::string flaw;          ///< Empty for a cure.
  bool fault_stays = false;  ///< So the same change in more places may still help.
  std::optional<double> eager_seconds;
};

/// An idea can be applied to the user's program in several ways, which count from 0. Nothing if it
/// has no such variant.
using Prover = std::function<std::optional<Attempt>(size_t idea, int variant)>;

struct WaysFound {
  std::vector<WayOut> ways;  ///< The best first.
  std::vector<std::string> tried;
  Speeds speeds;  ///< The caller gives those of the faulty program.
  int64_t runs = 0;
};

/// Screens the ideas, which stand in the order of their size, and proves those that pass. It ends
/// once a cure is as fast as the faulty program, or has had a rival. `found` is whole at every
/// moment, so an interruption (Stopped) leaves what is known.
void search_ways_out(const std::vector<Idea>& ideas, const Symptom& symptom,
                     search::Checker& checker, const Prover& prove, WaysFound& found);

/// Empty if the outcome is that of a healthy program.
std::string flaw_in(const Outcome& outcome, const Symptom& fault);

}  // namespace torch_reduce
