#pragma once

#include <memory>

#include "followups/workarounds/script_runner.h"
#include "followups/workarounds/workarounds.h"

namespace torch_reduce {

/// Tries candidates on the user's own command or model.
class Validator {
 public:
  virtual ~Validator() = default;

  /// Starts the run of the original as it is, beside whatever the caller does next.
  virtual void start_ahead() = 0;
  /// False while `adopt` would wait for that run, and an attempt can go on beside it.
  virtual bool is_ready() { return true; }
  /// Starts what the candidate's first `attempt` is likely to need.
  virtual void start_attempt(const Candidate& /*candidate*/, size_t /*number*/,
                             ScriptRunner& /*editor*/) {}
  /// Before the two below. Throws Error, with the reason, if the original does not show the fault.
  virtual void adopt(const Findings& findings, ScriptRunner& runner) = 0;
  /// As a Prover. Throws Stopped.
  virtual std::optional<Attempt> attempt(const Candidate& candidate, size_t number,
                                         int variant) = 0;
  /// With the fault.
  [[nodiscard]] virtual Speeds speeds() const = 0;
};

// These throw Error if the original cannot be run.
std::unique_ptr<Validator> command_validator(const RunContext& context, const InitialCheck& check,
                                             const Original& original);
std::unique_ptr<Validator> model_validator(const RunContext& context, const InitialCheck& check,
                                           const Original& original);

/// Empty if enough of the call is still compiled.
std::string flaw_in_compiling(const Measures& patched, const Measures& faulty);

}  // namespace torch_reduce
