// Drops earlier calls, and makes those that stay more like the last.

#include <fmt/format.h>

#include "minifier/editing/rewrite.h"
#include "minifier/passes/passes.h"

namespace torch_reduce::passes {
namespace {

class StepEdits {
 public:
  explicit StepEdits(const Graph& graph) : graph_(graph), steps_(graph.steps) {}

  void fewer_calls() {
    const auto count = std::ssize(steps_.earlier);
    for (const ptrdiff_t only : std::set{ptrdiff_t{0}, count - 1}) {
      if (count == 0) return;
      add(fmt::format("only call {}", steps_.earlier[only].call), [only](Steps& steps) {
        steps.earlier = {Step(steps.earlier[only])};
        steps.earlier[0].times = 1;
      });
    }
    for (ptrdiff_t chunk = count; chunk > 0; chunk /= 2) {
      for (ptrdiff_t from = 0; from + chunk <= count; from += chunk) {
        add(fmt::format("drop {} calls from {}", chunk, steps_.earlier[from].call),
            [from, chunk](Steps& steps) {
              steps.earlier.erase(steps.earlier.begin() + from,
                                  steps.earlier.begin() + from + chunk);
            });
      }
    }
    for (ptrdiff_t i = 0; i < count; ++i) {
      const int times = steps_.earlier[i].times;
      std::set<int> fewer = {1, 2};
      for (int less = times / 2; less > 0; less /= 2) fewer.insert(times - less);
      for (const int other : fewer) {
        add_to_step(i, fmt::format("{} times", other), [other](Step& step) { step.times = other; });
      }
    }
  }

  void plainer_calls() {
    for (ptrdiff_t i = 0; i < std::ssize(steps_.earlier); ++i) {
      add_to_step(i, "at the last sizes", [](Step& step) { step.sizes.clear(); });
      add_to_step(i, "without backward", [](Step& step) { step.runs_backward = false; });
      add_to_step(i, "not kept", [](Step& step) { step.is_kept = false; });
    }
    add("no accumulation", [](Steps& steps) { steps.accumulates = false; });
    add("no change", [](Steps& steps) { steps.changed.clear(); });
    add("no other graph", [](Steps& steps) {
      steps.lasting.merge(steps.made);
      steps.made.clear();
    });
  }

  void smaller_inputs() {
    for (const ValueId input : graph_.inputs()) {
      add(fmt::format("the same %{}", input), [input](Steps& steps) {
        steps.lasting.insert(input);
        steps.changed.erase(input);
        steps.fed.erase(input);
      });
    }
    for (ptrdiff_t i = 0; i < std::ssize(steps_.earlier); ++i) {
      for (const auto& [last, earlier] : steps_.earlier[i].sizes) {
        // Dynamo treats a size of 1 apart.
        for (const int64_t size : std::set<int64_t>{2, 3, earlier / 2}) {
          if (size < 2 || size == last) continue;
          add_to_step(i, fmt::format("at {} for {}", size, last),
                      [last, size](Step& step) { step.sizes[last] = size; });
        }
      }
    }
  }

  Edits edits() && { return std::move(edits_); }

 private:
  void add(std::string label, const std::function<void(Steps&)>& change) {
    Steps changed = steps_;
    change(changed);
    if (changed == steps_) return;
    edits_.push_back(edit_in_place(graph_, std::move(label),
                                   [changed](Graph& edited) { edited.steps = changed; }));
  }

  void add_to_step(ptrdiff_t index, const std::string& what,
                   const std::function<void(Step&)>& change) {
    add(fmt::format("call {} {}", steps_.earlier[index].call, what),
        [&](Steps& steps) { change(steps.earlier[index]); });
  }

  const Graph& graph_;
  const Steps& steps_;
  Edits edits_;
};

}  // namespace

Edits steps(const PassContext& context) {
  if (!context.test_case.steps.exist()) return {};
  StepEdits edits(context.test_case);
  edits.fewer_calls();
  edits.plainer_calls();
  edits.smaller_inputs();
  return std::move(edits).edits();
}

}  // namespace torch_reduce::passes
