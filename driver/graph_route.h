#pragma once

#include "driver/evidence.h"
#include "driver/route.h"
#include "session/source_session.h"

namespace torch_reduce {

struct GraphState {
  Failing failing;
  std::optional<Graph> original;  ///< The smallest graph that has all of the user's own tensors.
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
  GraphState first() override { return {check_.failing.value()}; }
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
  [[nodiscard]] std::vector<GraphState> variants(const GraphState& state) const override;
  Reproducer tidied(const GraphState& state, Reproducer reproducer,
                    const RunFolder& folder) override;
  Reproducer with_evidence(const GraphState& state, Reproducer reproducer,
                           const RunFolder& folder) override;

 private:
  [[nodiscard]] ReproducerStyle style_of(const GraphState& state) const;

  RunContext context_;
  GraphSession& session_;
  InitialCheck check_;
  std::optional<FaultyCommand> command_;
  ReproducerStyle style_;
  Symptom rarest_;
};

}  // namespace torch_reduce
