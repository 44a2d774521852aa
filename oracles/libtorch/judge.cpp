#include "oracles/libtorch/judge.h"

#include <algorithm>
#include <numeric>
#include <sstream>

#include "graph/libtorch/convert.h"
#include "graph/python/names.h"
#include "oracles/libtorch/comparison.h"
#include "oracles/libtorch/rounding.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

// Elements that many samples leave unexplained are wrong. Few samples do if many elements are.
constexpr int kFewSamples = 6;
constexpr int kManySamples = 24;
constexpr int64_t kManyWrongElements = 64;

using Comparisons = std::vector<Comparison>;

bool same_strides(at::IntArrayRef sizes, const Sizes& first, const Sizes& second) {
  if (std::ranges::count(sizes, 0) > 0) return true;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] > 1 && first[dim] != second[dim]) return false;
  }
  return true;
}

std::vector<Symptom> metadata_symptoms(const Run& reference, const Run& subject, bool layouts) {
  std::vector<Symptom> symptoms;
  const auto report = [&](const char* property, int output, const auto& want, const auto& got) {
    auto known = std::ranges::find(symptoms, property, &Symptom::signature);
    if (known == symptoms.end()) {
      const Difference difference{
          .position = output, .expected = c10::str(want), .actual = c10::str(got)};
      const auto message =
          c10::str("the ", property, " of output ", output, ": ", got, " instead of ", want);
      known = symptoms.insert(known, {.kind = Kind::metadata,
                                      .signature = property,
                                      .message = message,
                                      .difference = difference});
    }
    known->wrong_positions.push_back(output);
  };
  const auto& expected = reference[Section::outputs];
  const auto& actual = subject[Section::outputs];
  if (expected.size() != actual.size()) report("count", 0, expected.size(), actual.size());
  for (int i = 0; i < std::min(std::ssize(expected), std::ssize(actual)); ++i) {
    const OutputLayout& want = reference.layouts[i];
    const OutputLayout& got = subject.layouts[i];
    if (expected[i].scalar_type() != actual[i].scalar_type()) {
      report("dtype", i, dtype_name(expected[i].scalar_type()),
             dtype_name(actual[i].scalar_type()));
    } else if (expected[i].sizes() != actual[i].sizes()) {
      report("shape", i, expected[i].sizes(), actual[i].sizes());
    } else if (layouts && want.aliased_inputs != got.aliased_inputs && expected[i].numel() > 0) {
      const auto sharing = [](const OutputLayout& layout) {
        return layout.aliased_inputs.empty() ? std::string("new memory")
                                             : c10::str("input ", layout.aliased_inputs[0]);
      };
      report("storage", i, sharing(want), sharing(got));
    } else if (layouts && !same_strides(expected[i].sizes(), want.strides, got.strides)) {
      report("strides", i, at::IntArrayRef(want.strides), at::IntArrayRef(got.strides));
    }
  }
  return symptoms;
}

Comparisons compare_all(const Observation& observation) {
  Comparisons comparisons;
  for (const Section section : {Section::outputs, Section::inputs, Section::gradients}) {
    const auto& expected = observation.reference[0][section];
    for (int i = 0; i < std::ssize(expected); ++i) {
      const auto fits = [&](const Run& run) {
        return i < std::ssize(run[section]) && run[section][i].defined() &&
               run[section][i].sizes() == expected[i].sizes();
      };
      if (expected[i].defined() && std::ranges::all_of(observation.subject, fits)) {
        comparisons.emplace_back(observation, section, i);
      }
    }
  }
  return comparisons;
}

bool any_suspects(const Comparisons& comparisons) {
  return std::ranges::any_of(comparisons, [](auto& tensor) { return tensor.suspects() > 0; });
}

void clear_rounding(Comparisons& comparisons, const RoundingModel& model) {
  if (const auto& exact = model.exact()) {
    for (auto& tensor : comparisons) tensor.allow_for_exact(*exact);
  }
  const auto mostly_wrong = [](const Comparison& tensor) {
    return tensor.suspects() >= kManyWrongElements && tensor.suspects() * 2 > tensor.elements();
  };
  for (int number = 0; number < kManySamples && any_suspects(comparisons); ++number) {
    if (number >= kFewSamples && std::ranges::any_of(comparisons, mostly_wrong)) return;
    if (const auto sample = model.sample(number)) {
      for (auto& tensor : comparisons) tensor.allow_for_sample(*sample);
    }
  }
}

std::string tensor_name(const Program& program, const Difference& difference) {
  if (difference.section == Section::outputs) {
    return program.outputs.size() == 1 ? "the output" : c10::str("output ", difference.position);
  }
  auto inputs = program.inputs();
  if (difference.section == Section::gradients) {
    std::erase_if(inputs, [&](ValueId input) { return !program.type(input).requires_grad; });
  }
  const auto name = name_values(program).at(inputs.at(difference.position));
  return (difference.section == Section::inputs ? "the memory of " : "the gradient of ") + name;
}

/// The symptom that these tensors show, if any is wrong.
std::optional<Symptom> symptom_of(Kind kind, const std::vector<const Comparison*>& tensors,
                                  const Program& program, const Observation& observation) {
  Symptom symptom{.kind = kind, .runs = 0, .failing_runs = 0};
  std::vector<bool> failing(observation.subject.size());
  for (const auto* tensor : tensors) {
    if (tensor->suspects() == 0) continue;
    const auto runs = tensor->failing_runs();
    for (size_t run = 0; run < runs.size(); ++run) failing[run] = failing[run] || runs[run];
    if (!symptom.difference) {
      symptom.difference =
          tensor->describe(std::find(runs.begin(), runs.end(), true) - runs.begin());
    }
    if (tensor->section() == symptom.difference->section) {
      symptom.wrong_positions.push_back(tensor->position());
    }
  }
  if (!symptom.difference) return std::nullopt;
  for (size_t run = 0; run < failing.size(); ++run) {
    symptom.runs += observation.subject[run].count;
    symptom.failing_runs += failing[run] ? observation.subject[run].count : 0;
  }
  const Difference& first = *symptom.difference;
  symptom.message = c10::str(tensor_name(program, first), " is wrong in ", first.wrong_elements,
                             " of ", counted(element_count(first.sizes), "element"), ": ",
                             first.actual, " instead of ", first.expected);
  if (kind == Kind::nondeterministic) {
    symptom.message += c10::str(", in ", symptom.failing_runs, " of ", symptom.runs, " runs");
  }
  return symptom;
}

std::vector<Symptom> value_symptoms(const Comparisons& comparisons, const Program& program,
                                    const Observation& observation) {
  const auto select = [&](const auto& wanted) {
    std::vector<const Comparison*> tensors;
    for (const auto& tensor : comparisons) {
      if (wanted(tensor)) tensors.push_back(&tensor);
    }
    return tensors;
  };
  const auto varying = select([](const Comparison& tensor) { return tensor.subject_varies(); });
  if (auto flaky = symptom_of(Kind::nondeterministic, varying, program, observation)) {
    return {*flaky};
  }
  std::vector<Symptom> symptoms;
  for (const auto& pair : {std::pair{Kind::mutation, Section::inputs},
                           {Kind::value, Section::outputs},
                           {Kind::gradient, Section::gradients}}) {
    const auto tensors = select([&](auto& tensor) { return tensor.section() == pair.second; });
    if (auto found = symptom_of(pair.first, tensors, program, observation)) {
      symptoms.push_back(*found);
    }
  }
  return symptoms;
}

std::string noise_cause(const Program& program, const Observation& observation,
                        const Comparisons& comparisons) {
  const auto any_type = [&](const auto& holds) {
    return std::ranges::any_of(program.types, [&](auto& entry) { return holds(entry.second); });
  };
  if (std::ranges::any_of(comparisons, &Comparison::reference_varies)) {
    return std::ranges::any_of(program.calls, allocates_without_writing)
               ? "the model reads uninitialised memory, so eager differs from run to run as well"
               : "eager differs from run to run by as much";
  }
  const auto& outputs = observation.reference[0][Section::outputs];
  if (std::ranges::any_of(comparisons, [&](const Comparison& tensor) {
        return !tensor.matches() && tensor.section() == Section::outputs &&
               at::isIntegralType(outputs[tensor.position()].scalar_type(), true);
      })) {
    return "a comparison, sort or conversion to integers magnifies rounding noise";
  }
  if (any_type([](const TensorType& type) { return type.dtype.ends_with("float16"); })) {
    return "rounding noise from half-precision intermediates";
  }
  const bool convolves = std::ranges::any_of(
      program.calls, [](const Call& call) { return contains(call.op->name, "conv"); });
  if (observation.tf32.products || (observation.tf32.convolutions && convolves)) {
    return "rounding noise, with TF32 allowed";
  }
  return "rounding noise, as from sums in another order";
}

}  // namespace

Outcome judge(const Program& program, const Target& target, const Observation& observation,
              const Store& store) {
  Outcome outcome;
  // Each device picks its own layouts.
  outcome.symptoms = metadata_symptoms(observation.reference[0], observation.subject[0],
                                       target.reference_device.empty());
  Comparisons comparisons = compare_all(observation);
  const bool matches = std::ranges::all_of(comparisons, &Comparison::matches);
  outcome.is_loud = any_suspects(comparisons);
  if (outcome.is_loud || (target.figures && (!matches || target.has_tolerance()))) {
    const Program reference =
        target.reference_device.empty() ? program : moved_to(program, target.reference_device);
    for (const Run& exact : observation.exact) {
      for (auto& tensor : comparisons) tensor.allow_for_exact_alone(exact);
    }
    clear_rounding(comparisons, {reference, store, target.gradients, observation.tf32});
  }
  const bool only_rounding = !any_suspects(comparisons);
  if (target.has_tolerance()) {
    for (auto& tensor : comparisons) {
      tensor.impose_tolerance(target.rtol.value_or(0), target.atol.value_or(0));
    }
  }
  for (auto& symptom : value_symptoms(comparisons, program, observation)) {
    symptom.is_rounding = only_rounding;
    outcome.symptoms.push_back(std::move(symptom));
  }
  std::ranges::stable_sort(outcome.symptoms, {}, &Symptom::kind);
  for (const auto& tensor : comparisons) {
    const Errors errors = tensor.errors(0);
    if (errors.difference >= outcome.errors.difference) outcome.errors = errors;
  }
  if (only_rounding && !matches) outcome.message = noise_cause(program, observation, comparisons);
  if (!outcome.symptoms.empty()) {
    outcome.verdict = Verdict::mismatch;
  } else if (!matches && !target.has_tolerance()) {
    outcome.verdict = Verdict::noise;
  }
  return outcome;
}

}  // namespace torch_reduce
