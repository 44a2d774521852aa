#pragma once

#include <functional>

#include "minifier/search/checker.h"
#include "report/workaround.h"

namespace torch_reduce {

/// What might avoid the fault.
struct Candidate {
  Workaround workaround;  ///< As it reads in the reproducer.
  search::Check check;    ///< Of the reproducer with it.
  /// Candidates of one family cost about the same at run time, so the first that helps is enough.
  std::string family;
  /// It is several candidates at once, and no workaround itself. If the fault outlasts it, they are
  /// dropped.
  bool is_group = false;
  std::optional<size_t> group;  ///< An earlier candidate.
};

/// One run of the user's own program with a candidate.
struct Attempt {
  Workaround workaround;
  std::string flaw;          ///< Empty if it works.
  bool fault_stays = false;  ///< So the same change in more places may still help.
  std::optional<double> eager_seconds;
};

/// A candidate can be applied to the user's program in several ways, which count from 0. Nothing if
/// it has no such variant.
using Prover = std::function<std::optional<Attempt>(size_t candidate, int variant)>;

/// Screens the candidates, which stand in the order of their size, and proves those that pass. It
/// ends once one is as fast as the faulty program, or has had a rival. The caller gives the speeds
/// of the faulty program in `found`. That is whole at every moment, so an interruption (Stopped)
/// leaves what is known.
void search_workarounds(const std::vector<Candidate>& candidates, const Symptom& symptom,
                        search::Checker& checker, const Prover& prove, Workarounds& found);

/// Otherwise it cannot change what a graph computes eagerly.
bool edits_code(const Workaround& workaround);

/// Empty if the outcome is that of a healthy program.
std::string flaw_in(const Outcome& outcome, const Symptom& fault);

}  // namespace torch_reduce
