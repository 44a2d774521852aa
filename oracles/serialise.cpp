#include "oracles/serialise.h"

#include "support/json.h"

namespace torch_reduce {

NLOHMANN_JSON_SERIALIZE_ENUM(Kind, {{Kind::crash, "crash"},
                                    {Kind::hang, "hang"},
                                    {Kind::exception, "exception"},
                                    {Kind::nondeterministic, "nondeterministic"},
                                    {Kind::metadata, "metadata"},
                                    {Kind::mutation, "mutation"},
                                    {Kind::value, "value"},
                                    {Kind::gradient, "gradient"},
                                    {Kind::state, "state"},
                                    {Kind::custom, "custom"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Section, {{Section::outputs, "outputs"},
                                       {Section::inputs, "inputs"},
                                       {Section::gradients, "gradients"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Verdict, {{Verdict::inconclusive, "inconclusive"},
                                       {Verdict::tool_failure, "tool failure"},
                                       {Verdict::match, "match"},
                                       {Verdict::noise, "noise"},
                                       {Verdict::mismatch, "mismatch"},
                                       {Verdict::invalid, "invalid"}})

TORCH_REDUCE_FIELDS(Errors, difference, has_fp64, reference, subject, reference_rms, subject_rms)
TORCH_REDUCE_FIELDS(Difference, section, position, sizes, worst, wrong_elements, expected, actual,
                    exact, has_nan, atol, errors, map)
TORCH_REDUCE_FIELDS(Symptom, kind, signature, message, runs, failing_runs, is_rounding, difference,
                    wrong_positions)
TORCH_REDUCE_FIELDS(Outcome, verdict, symptoms, message, errors, is_loud, seconds, kernel,
                    dynamo_says_same, applications)
TORCH_REDUCE_FIELDS(Bisection, subsystem, enabled_applications)
TORCH_REDUCE_FIELDS(Target, backend, reference_device, gradients, rtol, atol, align_random,
                    least_runs, most_runs, fresh_worker, figures, details, bisection)

std::string to_string(Kind kind) {
  return Json(kind);
}

std::string to_string(Verdict verdict) {
  return Json(verdict);
}

}  // namespace torch_reduce
