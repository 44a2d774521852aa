#include "oracles/serialise.h"

#include <algorithm>
#include <array>

#include "oracles/inspection.h"
#include "oracles/rounding.h"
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
NLOHMANN_JSON_SERIALIZE_ENUM(Raised::Stage, {{Raised::Stage::unknown, ""},
                                             {Raised::Stage::compile, "compile"},
                                             {Raised::Stage::run, "run"},
                                             {Raised::Stage::backward, "backward"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Section, {{Section::outputs, "outputs"},
                                       {Section::inputs, "inputs"},
                                       {Section::gradients, "gradients"}})

constexpr std::array kVerdicts = {"match",   "noise",        "mismatch",
                                  "invalid", "inconclusive", "tool failure"};

void to_json(Json& out, const Verdict& value) {
  out = kVerdicts.at(static_cast<size_t>(value));
}

void from_json(const Json& in, Verdict& value) {
  const auto* name = std::ranges::find(kVerdicts, in.get<std::string>());
  value = name == kVerdicts.end() ? Verdict::inconclusive : Verdict(name - kVerdicts.begin());
}

TORCH_REDUCE_FIELDS(Errors, difference, has_fp64, reference, subject, reference_rms, subject_rms)
TORCH_REDUCE_FIELDS(Difference, section, position, sizes, worst, wrong_elements, expected, actual,
                    exact, has_nan, atol, errors, map)
TORCH_REDUCE_FIELDS(Raised, stage, type, place, text, words, is_check)
TORCH_REDUCE_FIELDS(Symptom, kind, aspect, message, runs, failing_runs, is_rounding, difference,
                    wrong_positions, raised, exit)
TORCH_REDUCE_FIELDS(Outcome, verdict, symptoms, message, errors, scalar_errors, is_loud, seconds,
                    kernel, dynamo_says_same, applications, reference_seconds, subject_seconds)
TORCH_REDUCE_FIELDS(Bisection, subsystem, enabled_applications)
TORCH_REDUCE_FIELDS(Target, backend, reference_device, reference_dtype, reference_python, gradients,
                    rtol, atol, align_random, least_runs, most_runs, fresh_worker, figures, details,
                    times, bisection)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Launch, kernel, code, ops, lines)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Switch, decision, entry, statement, is_arithmetic)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OtherConfig, config, script)
NLOHMANN_JSON_SERIALIZE_ENUM(TritonBuild, {{TritonBuild::usual, "usual"},
                                           {TritonBuild::ptx, "ptx"},
                                           {TritonBuild::ptxas_o0, "ptxas_O0"},
                                           {TritonBuild::no_llvm_optimiser, "no_llvm_optimiser"},
                                           {TritonBuild::interpreter, "interpreter"},
                                           {TritonBuild::memcheck, "memcheck"},
                                           {TritonBuild::racecheck, "racecheck"}})
TORCH_REDUCE_FIELDS(Inspection, launches, suspects, buffer, op, graph_is_right, wrong_pass,
                    overwritten, overwriter, script, config, other_configs, is_in_place, code, diff,
                    switches, is_gpu)
TORCH_REDUCE_FIELDS(ScriptRequest, text, file, flags, triton, task)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Segment, statements, state)
TORCH_REDUCE_FIELDS(RoundingRequest, definitions, inputs, outputs, views_of_inputs, segments,
                    compiles)
TORCH_REDUCE_FIELDS(RoundingError, error, share)
TORCH_REDUCE_FIELDS(SegmentErrors, eager, compiled, share, is_left_out)

std::string to_string(Kind kind) {
  return Json(kind);
}

std::string to_string(Verdict verdict) {
  return Json(verdict);
}

}  // namespace torch_reduce
