#pragma once

// python/torch_reduce/culprit/messages.py is Python's side.

#include <optional>
#include <string>
#include <vector>

#include "oracles/oracle.h"
#include "support/files.h"
#include "support/json_fields.h"

namespace torch_reduce {

/// One statement of Inductor's generated program that computes something.
struct Launch {
  std::string kernel;
  std::string code;                ///< Its definition, if it is generated, and the statement.
  std::vector<std::string> ops;    ///< As the program made them, before decompositions.
  std::vector<std::string> lines;  ///< The candidate's statements that they come from.
};

/// A config entry that turns one of Inductor's decisions the other way.
struct Switch {
  std::string decision;
  std::string entry;
  std::string statement;
  bool is_arithmetic = false;  ///< It changes how numbers are rounded.
};

/// One that the autotuner did not take, with the script for it.
struct OtherConfig {
  std::string config, script;
};

/// What a check of the generated program, launch by launch, has found.
struct Inspection {
  std::vector<Launch> launches;
  /// The launch that first leaves a wrong buffer, or that fails, after those on which it depends
  /// and whose buffers have no eager value.
  std::vector<size_t> suspects;
  std::string buffer;
  std::string op;  ///< That computes the buffer, in the graph that was lowered.
  /// Whether that graph gives the right buffer when it runs eagerly; nothing if it cannot.
  std::optional<bool> graph_is_right;
  std::string wrong_pass;  ///< The first after which the graph's results are wrong.
  /// If the launch is right on what an input held earlier: that input, and who overwrote it.
  std::string overwritten;
  std::optional<size_t> overwriter;
  std::string script;  ///< It makes the suspects' launches alone.
  std::string config;  ///< The autotuner's, if it had a choice.
  std::vector<OtherConfig> other_configs;
  bool is_in_place = false;  ///< A suspect writes to memory that it also reads.
  std::string code;          ///< Of all launches.
  std::string diff;          ///< From the code that the request gave to this.
  std::vector<Switch> switches;
  bool is_gpu = false;
};

enum class TritonBuild : uint8_t {
  usual,
  ptx,  ///< The driver compiles the PTX, in the place of Triton's own ptxas.
  ptxas_o0,
  no_llvm_optimiser,
  interpreter,
  memcheck,  ///< This and the next are the usual build under compute-sanitizer.
  racecheck,
};

/// Runs a Python text as a script.
struct ScriptRequest {
  std::string text;
  std::string file;   ///< Its `__file__`, beside which it finds its data.
  std::string flags;  ///< For the C++ compiler, after Inductor's own.
  TritonBuild triton = TritonBuild::usual;
  std::string task = "script";
};

/// As `Symptom::exit`, for a script that a sanitizer has ended.
constexpr const char* kExitOfSanitizer = "sanitizer";

class Inspector {
 public:
  virtual ~Inspector() = default;
  /// A script's data goes into `folder`. Throws Error if the program cannot be inspected.
  virtual Inspection inspect(const Graph& graph, const Target& target, const fs::path& folder,
                             const std::string& other_code, const std::stop_token& stop) = 0;
  /// In a worker of its own. An exception or a crash is a mismatch.
  virtual Outcome run_script(const ScriptRequest& request, const std::stop_token& stop) = 0;
};

TORCH_REDUCE_HAS_FIELDS(Inspection)
TORCH_REDUCE_HAS_FIELDS(ScriptRequest)

}  // namespace torch_reduce
