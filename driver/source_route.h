#pragma once

#include "driver/route.h"
#include "minifier/source/reducer.h"
#include "session/source_session.h"

namespace torch_reduce {

struct SourceState {
  FailingSource failing;
  int64_t lines_before = 0;  ///< Of the user's files.
  std::optional<SourceReproducer>
      reproducer;     ///< The best so far, perhaps of an earlier test case.
  Exposure exposure;  ///< Of that.
  /// Digests of the options and sizes in the user's program, whose text may hold secrets.
  std::vector<std::string> users_facts;
};

class SourceRoute : public Route<SourceState> {
 public:
  /// A resumed run needs no fault in `command`. Throws Error if the runs cannot be isolated.
  SourceRoute(const RunContext& context, const InitialCheck& check, FaultyCommand command);

  std::string pytorch() override { return session_.server().greeting(stop_).version; }
  SourceState first() override;
  [[nodiscard]] Json save(const SourceState& state) const override;
  SourceState restore(const Json& saved, const RunFolder& folder) override;
  search::Checker& checker() override { return session_.checker(); }
  Outcome recheck(const SourceState& state) override;
  void search(const SourceState& start, const Events& events) override;
  Reproducer write(const SourceState& state, const fs::path& folder, bool is_final) override;
  Outcome run_afresh(const SourceState& state) override;
  void explain(const SourceState& state, Explanation& explanation,
               const OnCause& on_cause) override;
  bool has_jobs_to_spare(const SourceState& state) override;
  void prune(std::vector<SourceState>& history) override;
  [[nodiscard]] std::vector<SourceState> variants(const SourceState& state) const override;
  Reproducer with_evidence(const SourceState& state, Reproducer reproducer,
                           const RunFolder& folder) override;
  void write_explained(const SourceState& state, const Reduction& reduction,
                       const RunFolder& folder, const fs::path& staging) override;

 private:
  void set_limits_by(const FailingSource& checked);
  Exposure exposure_of(const SourceReproducer& reproducer);
  /// Brings the monitor's count of checks up to date.
  void count_runs();
  void announce(std::string_view phase, bool is_milestone);

  RunContext context_;
  std::stop_token stop_;
  Extent size_;
  FaultyCommand command_;
  SourceSession session_;
};

}  // namespace torch_reduce
