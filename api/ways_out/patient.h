#pragma once

#include <memory>

#include "api/bench.h"
#include "api/ways_out/workshop.h"
#include "report/run_folder.h"

namespace torch_reduce {

/// A patch that an attempt has written.
struct Patch {
  fs::path file;
  fs::path root;  ///< Where `patch -p1` must run.
};

/// The user's own command or model, on which a way out is proven.
class Patient {
 public:
  virtual ~Patient() = default;

  /// As a Prover. Throws Stopped.
  virtual std::optional<Attempt> attempt(const Idea& idea, size_t number, int variant) = 0;
  /// With the fault.
  [[nodiscard]] virtual Speeds speeds() const = 0;
  [[nodiscard]] virtual std::optional<Patch> patch_of(const WayOut& /*way*/) const { return {}; }
};

/// A command as it was first run.
struct UsersCommand {
  Command command;
  std::string backend;  ///< That takes the place of its own; empty for none.
  int64_t max_calls = 0;
};

/// `origin` is its first run, if this process made that. Otherwise it is run to see the fault
/// again. Throws Error, with the reason, if it does not show.
std::unique_ptr<Patient> command_patient(const UsersCommand& command,
                                         const std::optional<SourceOrigin>& origin,
                                         const SourceContext& context, Workshop& workshop);

/// Throws Error likewise.
std::unique_ptr<Patient> model_patient(const Failing& model, Crew& crew,
                                       const SourceContext& context, Workshop& workshop);

/// The way out that the service's answer to "change" describes.
WayOut way_of(const Idea& idea, const Json& change, WayOut::Proof proof);
/// The comment that stands beside a change.
std::string reason_for_change(const Findings& findings);
/// The symptom of the reproducer.
const Symptom& fault_of(const Findings& findings);

}  // namespace torch_reduce
