#pragma once

#include "graph/store.h"
#include "minifier/search/checker.h"
#include "oracles/oracle.h"

namespace torch_reduce {

/// Puts graphs to an oracle.
class GraphChecker : public search::Checker {
 public:
  GraphChecker(Oracle& oracle, const Store& store, int jobs, std::stop_token stop,
               std::string circumstances = "")
      : search::Checker(jobs, std::move(stop), std::move(circumstances)),
        oracle_(oracle),
        store_(store) {}

  [[nodiscard]] search::Check check_of(const Graph& graph, const Target& target) const;
  using search::Checker::start;
  Pending start(const Graph& graph, const Target& target) { return start(check_of(graph, target)); }
  Outcome check(const Graph& graph, const Target& target) {
    return start(graph, target).outcome.get();
  }

 private:
  Oracle& oracle_;
  const Store& store_;
};

}  // namespace torch_reduce
