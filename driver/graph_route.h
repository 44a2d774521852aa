#pragma once

#include "driver/evidence.h"
#include "driver/route.h"
#include "minifier/explain/explain.h"
#include "session/source_session.h"

namespace torch_reduce {

struct GraphState {
  Failing failing;
  UsersCall users;
  bool changed_tensors = false;
  bool dirties_memory = false;
  std::string kernel;
  std::optional<bool> dynamo_says_same;
};

class GraphRoute : public Route<GraphState> {
 public:
  /// `command` is the one that the graph was captured from, if this run has seen it.
  GraphRoute(const RunContext& context, GraphSession& session, InitialCheck check,
             std::optional<FaultyCommand> command);

  std::string pytorch() override { return session_.workers().pytorch(); }
  GraphState first() override;
  [[nodiscard]] Json save(const GraphState& state) const override;
  GraphState restore(const Json& saved, const RunFolder& folder) override;
  search::Checker& checker() override { return session_.checker(); }
  Outcome recheck(const GraphState& state) override;
  void search(const GraphState& start, const Events& events) override;
  Reproducer write(const GraphState& state, const fs::path& folder, bool is_final) override;
  Outcome run_afresh(const GraphState& state) override;
  void explain(const GraphState& state, Explanation& explanation, const OnCause& on_cause) override;
  [[nodiscard]] std::vector<fs::path> tensors_of(const GraphState& state) const override;
  void prune(std::vector<GraphState>& history) override;
  GraphState measured(const GraphState& state) override;
  bool has_jobs_to_spare(const GraphState& state) override {
    return session_.has_jobs_to_spare(state.failing);
  }
  [[nodiscard]] std::vector<GraphState> variants(const GraphState& state) const override;
  Reproducer tidied(const GraphState& state, Reproducer reproducer,
                    const RunFolder& folder) override;
  Reproducer with_evidence(const GraphState& state, Reproducer reproducer,
                           const RunFolder& folder) override;
  void write_explained(const GraphState& state, const Reduction& reduction, const RunFolder& folder,
                       const fs::path& staging) override;

 private:
  [[nodiscard]] ReproducerStyle style_of(const GraphState& state) const;
  [[nodiscard]] UsersCall with_ranges(const GraphState& state) const;

  RunContext context_;
  GraphSession& session_;
  InitialCheck check_;
  std::optional<FaultyCommand> command_;
  ReproducerStyle style_;
  Symptom rarest_;
  std::optional<Graph> users_graph_;  // Unless the run was resumed with other tensors.
  TemporaryFolder kernel_files_;
};

}  // namespace torch_reduce
