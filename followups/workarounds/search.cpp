#include "followups/workarounds/search.h"

#include <algorithm>
#include <limits>
#include <set>

#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr int64_t kMostRunsOfProgram = 8;
constexpr int kMostVariants = 3;
constexpr int64_t kMostChecksForRival = 12;
/// Each check that hangs costs the whole timeout.
constexpr int64_t kMostChecksOfHang = 8;
constexpr size_t kMostUnproven = 2;
constexpr double kLeastNoise = 0.15;
/// Guards and wrappers cost about this much a call, whatever the kernels do.
constexpr double kSecondsOfOverhead = 5e-4;

class WorkaroundSearch {
 public:
  WorkaroundSearch(const std::vector<Candidate>& candidates, const Symptom& symptom,
                   search::Checker& checker, const Prover& prove, Workarounds& found)
      : candidates_(candidates),
        symptom_(symptom),
        checker_(checker),
        prove_(prove),
        found_(found) {
    if (symptom.kind == Kind::hang) most_checks_ = kMostChecksOfHang;
    note_eager(found.speeds.eager);
  }

  void run() {
    for (size_t i = 0; i < candidates_.size() && !is_done(); ++i) {
      const Candidate& candidate = candidates_[i];
      if (candidate.group && useless_groups_.contains(*candidate.group)) {
        found_.tried.push_back(candidate.workaround.change +
                               ": the fault stays, with this among others");
      } else if (is_wanted(i)) {
        take(i, screen(i));
      }
    }
    checker_.cancel_all();
  }

 private:
  [[nodiscard]] bool is_wanted(size_t index) const {
    return !settled_families_.contains(candidates_[index].family);
  }

  [[nodiscard]] bool is_done() const {
    if (checks_ >= most_checks_ || found_.runs >= most_runs_) return true;
    if (proven_.empty()) return unproven_.size() >= kMostUnproven && found_.runs == 0;
    const auto& [compiled, eager, of] = found_.speeds;
    return is_as_fast(found_.ranked.front().seconds, compiled ? compiled : eager);
  }

  /// Other jobs meanwhile take the next candidates whose check no answer can make needless.
  Outcome screen(size_t index) {
    const auto pending = checker_.start(candidates_[index].check);
    int ahead = pending.is_ready() ? 0 : checker_.jobs() - 1;
    for (size_t i = index + 1; i < candidates_.size() && ahead > 0; ++i) {
      const auto group = candidates_[i].group;
      if (!is_wanted(i) || (group && (*group >= index || useless_groups_.contains(*group))))
        continue;
      checker_.start(candidates_[i].check);
      --ahead;
    }
    ++checks_;
    return pending.outcome.get();
  }

  void take(size_t index, const Outcome& outcome) {
    const Candidate& candidate = candidates_[index];
    if (candidate.is_group) {
      if (outcome.find(symptom_) != nullptr) useless_groups_.insert(index);
    } else if (const auto flaw = flaw_in(outcome, symptom_); !flaw.empty()) {
      found_.tried.push_back(candidate.workaround.change + ": " + flaw);
    } else {
      prove(index);
      rank();
    }
  }

  void prove(size_t index) {
    for (int variant = 0; variant < kMostVariants && found_.runs < most_runs_; ++variant) {
      const auto attempt = prove_(index, variant);
      if (!attempt && variant == 0 && unproven_.size() < kMostUnproven) {
        unproven_.push_back(candidates_[index].workaround);
      }
      if (!attempt) return;
      ++found_.runs;
      if (attempt->flaw.empty()) return accept(index, *attempt);
      found_.tried.push_back(attempt->workaround.change + ": it helps the reproducer, but " +
                             attempt->flaw);
      if (!attempt->fault_stays) return;
    }
  }

  void accept(size_t index, const Attempt& attempt) {
    if (proven_.empty()) {
      most_runs_ = found_.runs + 1;
      most_checks_ = std::min(most_checks_, checks_ + kMostChecksForRival);
    }
    if (!candidates_[index].family.empty()) settled_families_.insert(candidates_[index].family);
    proven_.push_back(attempt);
    note_eager(attempt.eager_seconds);
  }

  /// Each run times the same eager code, so what those differ by is the noise.
  void note_eager(std::optional<double> seconds) {
    if (!seconds) return;
    slowest_eager_ = std::max(slowest_eager_, *seconds);
    found_.speeds.eager = std::min(found_.speeds.eager.value_or(*seconds), *seconds);
    noise_ = std::max(kLeastNoise, (slowest_eager_ / *found_.speeds.eager) - 1);
  }

  [[nodiscard]] bool is_as_fast(std::optional<double> one, std::optional<double> other) const {
    return !one || !other || *one <= (*other * (1 + noise_)) + kSecondsOfOverhead;
  }

  /// As on the machine at its quietest. Eager code took turns with it, and so was slowed alike.
  [[nodiscard]] std::optional<double> evened(std::optional<double> seconds,
                                             std::optional<double> eager_then) const {
    const auto& eager = found_.speeds.eager;
    return seconds && eager_then && eager ? *seconds * *eager / *eager_then : seconds;
  }

  /// Within the noise, the earlier candidate is the smaller change.
  void rank() {
    found_.speeds.compiled = evened(faulty_.compiled, faulty_.eager);
    std::vector<Workaround> left;
    for (const Attempt& attempt : proven_) {
      left.emplace_back(attempt.workaround).seconds =
          evened(attempt.workaround.seconds, attempt.eager_seconds);
    }
    found_.ranked.clear();
    while (!left.empty()) {
      const auto best = std::ranges::find_if(left, [&](const Workaround& workaround) {
        return std::ranges::all_of(left, [&](const Workaround& other) {
          return is_as_fast(workaround.seconds, other.seconds);
        });
      });
      found_.ranked.push_back(*best);
      left.erase(best);
    }
    std::ranges::copy(unproven_, std::back_inserter(found_.ranked));
  }

  const std::vector<Candidate>& candidates_;
  const Symptom& symptom_;
  search::Checker& checker_;
  const Prover& prove_;
  Workarounds& found_;
  const Speeds faulty_ = found_.speeds;
  std::vector<Attempt> proven_;
  std::vector<Workaround>
      unproven_;  // The user's program has no place for them, or is not at hand.
  std::set<size_t> useless_groups_;
  std::set<std::string> settled_families_;
  int64_t checks_ = 0;
  int64_t most_checks_ = std::numeric_limits<int64_t>::max();
  int64_t most_runs_ = kMostRunsOfProgram;
  double slowest_eager_ = 0;
  double noise_ = kLeastNoise;
};

}  // namespace

bool edits_code(const Workaround& workaround) {
  return workaround.kind != Workaround::Kind::setting &&
         workaround.kind != Workaround::Kind::option;
}

std::string flaw_in(const Outcome& outcome, const Symptom& fault) {
  if (outcome.verdict == Verdict::match || outcome.verdict == Verdict::noise) return "";
  if (outcome.find(fault) != nullptr) return "the fault stays";
  if (outcome.symptoms.empty()) return "it cannot be checked (" + first_line(outcome.message) + ")";
  return "it fails in another way (" + first_line(outcome.symptoms.front().message) + ")";
}

void search_workarounds(const std::vector<Candidate>& candidates, const Symptom& symptom,
                        search::Checker& checker, const Prover& prove, Workarounds& found) {
  WorkaroundSearch(candidates, symptom, checker, prove, found).run();
}

}  // namespace torch_reduce
