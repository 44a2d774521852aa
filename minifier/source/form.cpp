#include "minifier/source/form.h"

namespace torch_reduce {
namespace {

/// An edit that lost the fault seldom keeps it later, until the program is this much smaller.
constexpr double kShareForRetrial = 0.6;

}  // namespace

SourcePasses::SourcePasses(SourceOracle& oracle, std::stop_token stop, OnFailure on_failure)
    : oracle_(oracle),
      names_(oracle.ask(question::Passes{}, stop)),
      stop_(std::move(stop)),
      on_failure_(std::move(on_failure)) {
  const auto list = [](const search::PassContext<Source, SourcePasses*>& now) {
    return now.tools->list_edits(std::string(now.pass), now.test_case, now.symptom);
  };
  for (const std::string& name : names_) passes_.push_back({name, list, /*changes_tensors=*/true});
}

std::vector<search::Edit<Source>> SourcePasses::list_edits(const std::string& name,
                                                           const Source& best,
                                                           const Symptom& symptom) {
  edited_text_ = best.text;
  std::vector<std::string> labels;
  try {
    labels =
        oracle_.ask(question::Edits{{best.text, symptom, oracle_.fault_lines(best)}, name}, stop_);
  } catch (const Error& problem) {
    on_failure_(problem.what());
  }
  std::vector<search::Edit<Source>> edits;
  for (size_t index = 0; index < labels.size(); ++index) {
    const std::string& label = labels[index];
    const auto lost = lost_at_.find(label);
    if (lost == lost_at_.end() ||
        double(best.size.nodes) <= kShareForRetrial * double(lost->second)) {
      edits.push_back(
          {.label = label,
           .apply = [this, index] { return apply(index); },
           .on_lost = [this, label, nodes = best.size.nodes] { lost_at_[label] = nodes; }});
    }
  }
  return edits;
}

std::optional<Source> SourcePasses::apply(size_t index) {
  try {
    return oracle_.ask(question::Apply{index}, stop_);
  } catch (const Error& problem) {
    on_failure_(problem.what());
    return std::nullopt;
  }
}

search::Check SourceForm::check_of(const Source& source, const Symptom& /*wanted*/) const {
  return {(source.checks_itself ? "reproducer " : "source ") + source.text,
          [oracle = oracle, source, before = passes != nullptr ? passes->edited_text() : ""](
              const std::stop_token& stop) { return oracle->check(source, stop, before); }};
}

}  // namespace torch_reduce
