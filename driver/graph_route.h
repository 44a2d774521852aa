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
  void explain(const GraphState& state, Explanation& explanation) override;
  [[nodiscard]] std::vector<fs::path> tensors_of(const GraphState& state) const override;
  void prune(std::vector<GraphState>& history) override;
  GraphState measured(const GraphState& state) override;
  std::optional<std::shared_future<Explanation>> start_explaining(const GraphState& state) override;
  [[nodiscard]] std::vector<GraphState> variants(const GraphState& state) const override;
  Reproducer tidied(const GraphState& state, Reproducer reproducer,
                    const RunFolder& folder) override;
  Reproducer with_evidence(const GraphState& state, Reproducer reproducer,
                           const RunFolder& folder) override;
  void write_explained(const GraphState& state, const Reduction& reduction, const RunFolder& folder,
                       const fs::path& staging) override;

 private:
  struct Explaining {
    std::string identity;
    std::future<void> end;
  };

  [[nodiscard]] ReproducerStyle style_of(const GraphState& state) const;
  [[nodiscard]] UsersCall with_ranges(const GraphState& state) const;
  [[nodiscard]] std::string identity_of(const GraphState& state) const;
  void explain_now(const GraphState& state,
                   const std::function<void(const Explanation&)>& on_cause);

  RunContext context_;
  GraphSession& session_;
  InitialCheck check_;
  std::optional<FaultyCommand> command_;
  ReproducerStyle style_;
  Symptom rarest_;
  std::optional<Graph> users_graph_;  // Unless the run was resumed with other tensors.
  TemporaryFolder kernel_files_;
  Explanation explanation_;
  std::optional<Explaining> explaining_;  // Last, since its thread uses the others.
};

}  // namespace torch_reduce
