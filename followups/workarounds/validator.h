#pragma once

#include <memory>

#include "followups/workarounds/script_runner.h"
#include "followups/workarounds/workarounds.h"

namespace torch_reduce {

/// Tries candidates on the user's own command or model.
class Validator {
 public:
  virtual ~Validator() = default;

  /// As a Prover. Throws Stopped.
  virtual std::optional<Attempt> attempt(const Candidate& candidate, size_t number,
                                         int variant) = 0;
  /// With the fault.
  [[nodiscard]] virtual Speeds speeds() const = 0;
};

// These throw Error, with the reason, if the original does not show the fault.
std::unique_ptr<Validator> command_validator(const RunContext& context, const Findings& findings,
                                             const Original& original, ScriptRunner& runner);
std::unique_ptr<Validator> model_validator(const RunContext& context, const Findings& findings,
                                           const Original& original, ScriptRunner& runner);

/// Empty if enough of the call is still compiled.
std::string flaw_in_compiling(const Measures& patched, const Measures& faulty);

}  // namespace torch_reduce
