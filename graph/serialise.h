#pragma once

// The program's one serialised form; docs/formats.md describes it.

#include <nlohmann/json_fwd.hpp>

#include "graph/evaluator.h"
#include "graph/program.h"
#include "graph/torchscript_source.h"

namespace torch_reduce {

void to_json(nlohmann::json& out, const Argument& argument);
void from_json(const nlohmann::json& in, Argument& argument);
void to_json(nlohmann::json& out, const TensorType& type);
void from_json(const nlohmann::json& in, TensorType& type);
void to_json(nlohmann::json& out, const Steps& steps);
void from_json(const nlohmann::json& in, Steps& steps);
void to_json(nlohmann::json& out, const Program& program);
void from_json(const nlohmann::json& in, Program& program);
void to_json(nlohmann::json& out, const Recorded& recorded);
void from_json(const nlohmann::json& in, Recorded& recorded);
void to_json(nlohmann::json& out, const Probe& probe);
void from_json(const nlohmann::json& in, Probe& probe);
void to_json(nlohmann::json& out, const Evaluation& evaluation);
void from_json(const nlohmann::json& in, Evaluation& evaluation);
void to_json(nlohmann::json& out, const TorchScriptSource& source);
void from_json(const nlohmann::json& in, TorchScriptSource& source);
void to_json(nlohmann::json& out, const Capture& capture);
void from_json(const nlohmann::json& in, Capture& capture);

/// Reads a stored program. Throws Error unless it is well formed and defines each value once,
/// before its use.
Program parse_program(std::string_view text);

}  // namespace torch_reduce
